#include <cmath>
#include <numeric>

#include "helpers.h"

namespace shardwise::test {
namespace {

/// Brings a vector to mean 0 and variance 1, with a statistic of its own.
struct Standardise {
  enum class Method : std::uint8_t { MOMENTS, SUMS_OF_POWERS, MEAN_OF_MEANS };
  Method method;

  bool operator==(Standardise const&) const = default;

  Status describe(InputShapes inputs, Signature& signature) const {
    Axis const length = signature.exchanged("length", inputs[0].size(0));
    signature.input("x", DataType::F32) = {length};
    signature.output("y", DataType::F32) = {length};
    if (method == Method::MOMENTS) {
      signature.exchange("moments", Combination::MOMENTS, DataType::F32, {length.factor}, {});
    } else {
      signature.exchange("powers", Combination::SUM, DataType::F32, {length.factor}, {}).width = 2;
    }
    return {};
  }

  /// The mean and the variance.
  std::pair<double, double> measure(Values const& x, TaskContext& task) const {
    auto const own_count = static_cast<double>(x.size());
    double const total = std::accumulate(x.begin(), x.end(), 0.0);
    double const squares = std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
    if (method == Method::MOMENTS) {
      Rows const all = task.combine(0, {own_count, total / own_count, squares - total * total / own_count});
      return {all[1], all[2] / all[0]};
    }
    double const count = method == Method::MEAN_OF_MEANS
                             ? own_count * static_cast<double>(task.find_exchange(0)->group_size)
                             : static_cast<double>(task.get_whole_dims(0)[0]);
    Rows const all = task.combine(0, {total / count, squares / count});
    return {all[0], all[1] - all[0] * all[0]};
  }
};

Verification verify_standardise(Standardise::Method method, std::string_view shape,
                                VerifyOptions options = {}) {
  Standardise const attrs{method};
  options.evaluator = [](Operator const& /*op*/, std::span<Tensor const> inputs) {
    return evaluate(LayerNormAttrs{{0}, false, 0}, inputs);
  };
  options.task_evaluator = [&](Operator const& /*op*/, std::span<Tensor const> inputs, TaskContext& task) {
    auto const [mean, variance] = attrs.measure(inputs[0].values, task);
    Tensor y = inputs[0];
    for (double& value : y.values) {
      value = (value - mean) / std::sqrt(variance);
    }
    return Tensors{y};
  };
  return verify(allowing_all(CustomOperator{"standardise", attrs}, {shape}), options).value();
}

/// Random inputs, the first of them f32 values near 1e4 with a spread of about 1.
VerifyOptions far_from_zero(Operator const& op, Texts inputs) {
  std::vector<TensorShape> wholes;
  for (std::string_view const input : inputs) {
    wholes.push_back(whole(input));
  }
  Random random{1};
  // The values themselves are 1e-3 apart in f32.
  VerifyOptions options{
      .inputs = make_random_inputs(op, wholes, random), .rounds_statistics = true, .tolerance = 3e-3};
  for (double& value : options.inputs[0].values) {
    value = static_cast<float>(1e4 + value);
  }
  return options;
}

TEST_CASE("a custom operator takes part in an exchange, forward and backward") {
  CHECK(verify_standardise(Standardise::Method::MOMENTS, "f32[7/3]", {.gradients = true}).mismatch == "");
  CHECK(verify_standardise(Standardise::Method::SUMS_OF_POWERS, "f32[9/4]", {.gradients = true}).mismatch ==
        "");
}

TEST_CASE("the checker catches a missing exchange") {
  SUBCASE("in the rule") {
    Verification const result = verify_wrong_rule(SoftmaxAttrs{1}, {"f32[2, 8/2]"}, [](Signature& signature) {
      signature.factors.back().kind = FactorKind::CARRIED;
      signature.statistics = {};
    });
    CHECK(result.mismatch.starts_with("output 0 differs"));
  }
  SUBCASE("in the local operator") {
    auto const alone = [](Operator const& op, std::span<Tensor const> inputs, TaskContext& /*task*/) {
      return evaluate(op, inputs);
    };
    CHECK(verify(allowing_all(SoftmaxAttrs{1}, {"f32[2, 8/2]"}), {.task_evaluator = alone})
              .value()
              .mismatch.starts_with("task 0 takes no part in the exchange"));
  }
}

TEST_CASE("the checker catches a statistic of another size than stated") {
  CHECK(verify_wrong_rule(SoftmaxAttrs{1}, {"f32[3, 8/2]"}, [](Signature& signature) {
          signature.statistics[0].per = {};
        }).mismatch.starts_with("task 0 contributes 6 numbers"));

  Schedule schedule = get_schedule(allowing_all(SoftmaxAttrs{1}, {"f32[3, 8/2]"})).value();
  schedule.tasks[1].exchanges[0].bytes = 12;
  CHECK(
      run_on_random_inputs(schedule, "f32[3, 8]").error().message.starts_with("task 1 contributes 24 bytes"));
}

TEST_CASE("the checker catches a mean of uneven pieces' means") {
  CHECK(verify_standardise(Standardise::Method::MEAN_OF_MEANS, "f32[8/2]").matches());
  CHECK(verify_standardise(Standardise::Method::MEAN_OF_MEANS, "f32[7/2]")
            .mismatch.starts_with("output 0 differs"));
}

TEST_CASE("the checker catches a tie that the wrong piece wins") {
  // Each of two tasks claims the other's positions, so the second wins wherever they tie.
  auto const swap_halves = [](Operator const& op, std::span<Tensor const> inputs, TaskContext& task) {
    auto const swapped = [](double position) { return std::fmod(position + 4, 8); };
    Tensor winner = evaluate(op, inputs).value()[0];
    Rows own;
    for (std::int64_t row = 0; row < winner.size(0); ++row) {
      auto const column = static_cast<std::int64_t>(winner[{row}]);
      own.insert(own.end(), {inputs[0][{row, column}],
                             swapped(static_cast<double>(task.pieces().reads[0][1].begin + column))});
    }
    Rows const all = task.combine(0, own);
    return Tensors{
        Tensor::generate(winner.shape, [&](Dims const& at) { return swapped(all[2 * at[0] + 1]); })};
  };
  Query const query = allowing_all(ReduceAttrs{ReduceOp::ARG_MAX, {1}}, {"f32[16, 8/2]"});
  Random random{1};
  Tensors const without_ties{make_random_tensor(whole("f32[16, 8]"), random)};
  CHECK(verify(query, {.inputs = without_ties, .task_evaluator = swap_halves}).value().matches());
  CHECK(verify(query, {.task_evaluator = swap_halves}).value().mismatch.starts_with("output 0 differs"));
}

TEST_CASE("exchanges agree with the whole on NaN and infinities") {
  double const nan = std::nan("");
  Tensors const x{
      tensor("f32[4, 6]", {nan, 1,   HUGE_VAL,  nan,       HUGE_VAL,  1,         -HUGE_VAL, -HUGE_VAL,
                           1,   2,   -HUGE_VAL, 0,         1,         2,         3,         nan,
                           4,   nan, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL})};
  for (Operator const& op :
       std::vector<Operator>{TopKAttrs{5}, TopKAttrs{5, 1, false}, SoftmaxAttrs{1}, SoftmaxAttrs{1, true},
                             ReduceAttrs{ReduceOp::ARG_MIN, {1}}, ReduceAttrs{ReduceOp::MAX, {1}}}) {
    CAPTURE(op);
    CHECK(verify(allowing_all(op, {"f32[4, 6/4]"}), {.inputs = x}).value().mismatch == "");
  }
}

TEST_CASE("statistics in f32 stand values near 1e4 with a spread of 1") {
  auto const check = [](Operator const& op, Texts inputs) {
    CAPTURE(op);
    Verification const result = verify(allowing_all(op, inputs), far_from_zero(op, inputs)).value();
    CHECK(result.mismatch == "");
    CHECK(result.difference > 0);
  };
  check(SoftmaxAttrs{1}, {"f32[4, 61/8]"});
  check(SoftmaxAttrs{1, true}, {"f32[4, 61/8]"});
  check(LayerNormAttrs{{1}}, {"f32[4, 61/8]"});
  check(RmsNormAttrs{{1}}, {"f32[4, 61/8]"});
  check(GroupNormAttrs{2}, {"f32[2, 4, 61/8]"});
  check(BatchNormAttrs{true}, {"f32[61/8, 3]", "f32[3] copy=8", "f32[3] copy=8"});
  check(ReduceAttrs{ReduceOp::VARIANCE, {1}}, {"f32[4, 61/8]"});
  check(CumulativeSumAttrs{1}, {"f32[4, 61/8]"});
  check(CrossEntropyAttrs{.label_smoothing = 0.1}, {"f32[4, 61/8]", "i64[4] copy=8"});
  check(AttentionAttrs{}, {"f32[1, 2, 3, 4] copy=8", "f32[1, 2, 61/8, 4]", "f32[1, 2, 61/8, 4]"});
}

TEST_CASE("a variance from sums of powers does not") {
  VerifyOptions options = far_from_zero(NoopAttrs{}, {"f32[61]"});
  CHECK(verify_standardise(Standardise::Method::MOMENTS, "f32[61/8]", options).matches());
  CHECK(!verify_standardise(Standardise::Method::SUMS_OF_POWERS, "f32[61/8]", options).matches());
  options.rounds_statistics = false;
  CHECK(verify_standardise(Standardise::Method::SUMS_OF_POWERS, "f32[61/8]", options).matches());
}

}  // namespace
}  // namespace shardwise::test

#include <shardwise/reference/verify.h>

#include "backward_pass.h"
#include "combinations.h"
#include "evaluation.h"

namespace shardwise::reference {
namespace {

/// Slopes come from differences, which keep fewer digits than values.
constexpr double GRADIENT_TOLERANCE = 1e-5;
/// Data may lie on a kink, such as a near tie, and then has no one slope. A wrong rule fails on every draw.
constexpr int GRADIENT_DRAWS = 4;

Result<std::vector<Piece>> list_pieces(ParallelTensorShape const& shape) {
  SHARDWISE_ASSIGN(auto const tasks, get_tasks(NoopAttrs{}, ParallelShapes{&shape, 1}, Cuts::ANY));
  std::vector<Piece> pieces;
  pieces.reserve(tasks.size());
  for (Task<NoopAttrs> const& task : tasks) {
    pieces.push_back(task.inputs[0]);
  }
  return pieces;
}

/// A parallel operator has no tasks: each piece of its output is put together from those of its input.
Result<Spread> redistribute(Tensor const& whole, ParallelTensorShape const& from,
                            ParallelTensorShape const& to, Random& random) {
  SHARDWISE_ASSIGN(std::vector<Piece> const sources, list_pieces(from));
  SHARDWISE_ASSIGN(std::vector<Piece> const targets, list_pieces(to));
  SHARDWISE_TRY(check_work(0, 64 * static_cast<double>(sources.size() * targets.size())));
  std::int64_t const terms_added = from.sum_degree.value / to.sum_degree.value;
  Spread const held = spread(whole, sources, random);
  Spread moved;
  for (Piece const& target : targets) {
    Tensor tensor = Tensor::filled({get_dims(target.box), to.dtype});
    for (auto const& [piece, values] : held) {
      if (piece.term / terms_added == target.term &&
          piece.copy == target.copy % from.discard_copy_degree.value) {
        add_overlap(values, piece.box, tensor, target.box);
      }
    }
    moved.push_back({target, std::move(tensor)});
  }
  return moved;
}

/// An evaluator that works in plain doubles has lost the low bits of such an integer.
bool has_unwrapped_integer(Tensor const& tensor) {
  return std::any_of(tensor.values.begin(), tensor.values.end(), [&](double value) {
    return std::abs(value) >= 0x1p53 && wrap(tensor.shape.dtype, value) != value;
  });
}

/// Compares one accepted query's tasks with the whole.
class Verifier {
 public:
  Verifier(Query const& query, Inference const& inference, VerifyOptions const& options)
      : op_(query.op),
        inference_(inference),
        options_(options),
        run_options_{options.evaluator, options.task_evaluator, options.rounds_statistics},
        input_shapes_(get_input_shapes(inference.signature, inference.grid)),
        random_(options.seed),
        verification_{.task_count = inference.grid.task_count} {
    std::transform(input_shapes_.begin(), input_shapes_.end(), std::back_inserter(whole_shapes_),
                   get_reduced_shape);
  }

  Result<Verification> run() {
    SHARDWISE_ASSIGN(output_shapes_, get_output_shapes(inference_.signature, inference_.grid));
    SHARDWISE_TRY(check_size());
    SHARDWISE_TRY(check_given_inputs());
    if (has_tasks()) {
      SHARDWISE_ASSIGN(schedule_, get_schedule(op_, inference_));
    }
    SHARDWISE_TRY(compare_values(Variety::LARGE));
    if (options_.inputs.empty() && inference_.grid.needs_exchange() && verification_.matches()) {
      SHARDWISE_TRY(compare_values(Variety::FEW));
    }
    if (options_.gradients && has_tasks() && verification_.matches()) {
      run_options_.rounds_statistics = false;
      for (int draw = 0; draw < GRADIENT_DRAWS && (draw == 0 || !verification_.matches()); ++draw) {
        SHARDWISE_ASSIGN(verification_.mismatch, compare_gradients());
      }
    }
    return verification_;
  }

 private:
  bool has_tasks() const { return inference_.signature.degree_change.target == DegreeChange::Target::NONE; }

  /// Counts the whole tensors, their terms and pieces, and what the tasks receive.
  Status check_size() const {
    auto const& [signature, grid] = inference_;
    auto const tasks = static_cast<double>(grid.task_count);
    SHARDWISE_ASSIGN(HaloPlan const halo, get_halo_plan(signature, grid));
    double elements = static_cast<double>(halo.total_bytes) / get_element_bytes(input_shapes_[0].dtype);
    for (ParallelShapes const shapes : {ParallelShapes{input_shapes_}, ParallelShapes{output_shapes_}}) {
      for (ParallelTensorShape const& shape : shapes) {
        double const held = static_cast<double>(shape.sum_degree.value) *
                            static_cast<double>(shape.discard_copy_degree.value);
        elements += (1 + held) * static_cast<double>(get_num_elements(get_reduced_shape(shape)));
      }
    }
    double runs = options_.gradients ? 2 * static_cast<double>(input_shapes_.size()) : 1;
    SHARDWISE_ASSIGN(ExchangeList const exchanges,
                     has_tasks() ? get_exchanges(signature, grid) : ExchangeList{});
    for (Exchange const& exchange : exchanges) {
      double const numbers =
          static_cast<double>(count_rows(exchange)) * static_cast<double>(count_numbers_in_row(exchange));
      elements += tasks * numbers;
      runs += options_.gradients ? 2 * numbers : 0;
    }
    return check_work(elements, runs * tasks * count_operations(inference_));
  }

  Status check_given_inputs() const {
    auto const fits = [](Tensor const& tensor, TensorShape const& shape) {
      return tensor.shape == shape && std::ssize(tensor.values) == get_num_elements(shape);
    };
    Tensors const& given = options_.inputs;
    if (!given.empty() &&
        !std::equal(given.begin(), given.end(), whole_shapes_.begin(), whole_shapes_.end(), fits)) {
      return refuse(Problem::VALUES_DO_NOT_FIT, {});
    }
    return {};
  }

  Tensors make_inputs(Variety variety) {
    return options_.inputs.empty() ? make_random_inputs(op_, whole_shapes_, random_, variety)
                                   : options_.inputs;
  }

  Status compare_values(Variety variety) {
    Tensors const inputs = make_inputs(variety);
    SHARDWISE_ASSIGN(Tensors correct, options_.evaluator(op_, inputs));
    if (variety == Variety::LARGE && std::holds_alternative<CustomOperator>(op_) &&
        std::any_of(correct.begin(), correct.end(), has_unwrapped_integer)) {
      return compare_values(Variety::SMALL);
    }
    std::for_each(correct.begin(), correct.end(), wrap_all);

    Checked<std::vector<Spread>> made;
    if (has_tasks()) {
      made = run_tasks(schedule_, spread_inputs(schedule_, inputs, random_), run_options_);
    } else {
      SHARDWISE_ASSIGN(made->emplace_back(),
                       redistribute(inputs[0], input_shapes_[0], output_shapes_[0], random_));
    }
    if (Checked<void> const outcome =
            made.and_then([&](auto const& outputs) { return compare(outputs, correct); });
        !outcome) {
      verification_.mismatch = outcome.error().message;
    }
    return {};
  }

  Checked<void> compare(std::vector<Spread> const& made, Tensors const& correct) {
    if (made.size() != correct.size()) {
      return fault("the tasks make another number of outputs than the whole");
    }
    for (std::size_t output = 0; output < made.size(); ++output) {
      SHARDWISE_ASSIGN(Tensor const assembled, assemble(made[output], correct[output].shape));
      verification_.difference =
          std::max(verification_.difference, get_difference(assembled, correct[output]));
      if (verification_.difference > options_.tolerance) {
        return fault("output {} differs from the whole's by {:.3g}", output, verification_.difference);
      }
    }
    return {};
  }

  /// Gives the mismatch. A wrong gradient almost surely has a wrong slope along a random direction.
  Result<std::string> compare_gradients() {
    Tensors const inputs = make_inputs(Variety::SMALL);
    Tensors directions;
    Tensors seeds;
    for (TensorShape const& shape : whole_shapes_) {
      directions.push_back(make_random_tensor(shape, random_));
    }
    for (ParallelTensorShape const& shape : output_shapes_) {
      seeds.push_back(make_random_tensor(get_reduced_shape(shape), random_));
    }
    Checked<std::vector<Slopes>> const slopes = get_task_slopes(
        schedule_, spread_inputs(schedule_, inputs, random_), directions, seeds, run_options_, random_);
    if (!slopes) {
      return slopes.error().message;
    }
    SHARDWISE_ASSIGN(GradientShapes const shapes, get_gradient_shapes(inference_.signature, inference_.grid));
    for (int input = 0; input < std::ssize(inputs); ++input) {
      if (!has_gradient(inference_.signature, input)) {
        continue;
      }
      Slopes const& copies = (*slopes)[input];
      if (std::ssize(copies) != shapes.inputs[input].discard_copy_degree.value) {
        return fmt::format("the gradient of input {} comes as {} copies, not as {}", input, copies.size(),
                           shapes.inputs[input]);
      }
      SHARDWISE_ASSIGN(double const correct,
                       get_whole_slope(op_, inputs, input, directions[input], seeds, options_.evaluator));
      for (double const slope : copies) {
        if (!(std::abs(slope - correct) <= GRADIENT_TOLERANCE * (1 + std::abs(correct)))) {
          return fmt::format("the gradient of input {} has the slope {:.7g}, but the whole's has {:.7g}",
                             input, slope, correct);
        }
      }
    }
    return std::string{};
  }

  Operator const& op_;
  Inference const& inference_;
  VerifyOptions const& options_;
  RunOptions run_options_;
  std::vector<ParallelTensorShape> input_shapes_;
  std::vector<ParallelTensorShape> output_shapes_;
  std::vector<TensorShape> whole_shapes_;
  Schedule schedule_;
  Random random_;
  Verification verification_;
};

}  // namespace

Result<Verification> verify(Query const& query, VerifyOptions const& options) {
  Inference inference;
  SHARDWISE_TRY(infer(query.op, query.inputs, query.allowances(), inference));
  Result<Verification> verification = Verifier{query, inference, options}.run();
  if (!verification) {
    verification.error().op = inference.signature.name;
  }
  return verification;
}

}  // namespace shardwise::reference

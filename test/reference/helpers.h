#pragma once

#include <shardwise/reference/verify.h>

#include "support/answers.h"

namespace shardwise::test {

using namespace reference;
using Values = std::vector<double>;

inline Tensor tensor(std::string_view shape, Values const& values) {
  return {whole(shape), values};
}

inline bool gives(Operator const& op, Tensors const& inputs, Values const& correct, std::size_t output = 0) {
  Tensor const result = evaluate(op, inputs).value()[output];
  return get_difference(result, {result.shape, correct}) < 1e-4;
}

/// One of the library's operators under a signature that claims too much.
struct WrongRule {
  Operator real;
  void (*spoil)(Signature&);

  bool operator==(WrongRule const&) const = default;

  Status describe(InputShapes inputs, Signature& signature) const {
    SHARDWISE_TRY(shardwise::describe(real, inputs, signature));
    spoil(signature);
    return {};
  }
};

inline Operator const& get_real_operator(Operator const& op) {
  auto const* const custom = std::get_if<CustomOperator>(&op);
  return custom != nullptr ? custom->get_if<WrongRule>()->real : op;
}

inline Result<Tensors> evaluate_real(Operator const& op, std::span<Tensor const> values) {
  return evaluate(get_real_operator(op), values);
}

inline Query allowing_all(Operator const& op, Texts inputs) {
  return {.op = op, .inputs = shapes(inputs), .halo = true, .exchange = true, .any_cut = true};
}

inline Verification verify_wrong_rule(Operator const& real, Texts inputs, void (*spoil)(Signature&),
                                      bool gradients = false) {
  auto const run_task = [&](Operator const& /*op*/, std::span<Tensor const> values, TaskContext& task) {
    return task.pieces().exchanges.empty() ? evaluate(real, values) : evaluate_task(real, values, task);
  };
  return verify(allowing_all(CustomOperator{"wrong", WrongRule{real, spoil}}, inputs),
                {.evaluator = evaluate_real, .task_evaluator = run_task, .gradients = gradients})
      .value();
}

inline Checked<std::vector<Spread>> run_on_random_inputs(Schedule const& schedule, std::string_view input) {
  Random random{1};
  return run_tasks(schedule,
                   spread_inputs(schedule, Tensors{make_random_tensor(whole(input), random)}, random));
}

}  // namespace shardwise::test

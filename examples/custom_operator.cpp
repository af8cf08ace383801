// An operator that the library does not have: a mixture-of-experts layer, with one matrix for each expert.

#include <iostream>

#include <shardwise/op-attrs/parallelizations.h>
#include <shardwise/reference/verify.h>

using namespace shardwise;
using namespace shardwise::reference;

namespace {

struct ExpertsAttrs {
  std::int64_t out_channels = 0;

  bool operator==(ExpertsAttrs const&) const = default;

  Status describe(InputShapes inputs, Signature& signature) const {
    InputShape const x = inputs[0];
    SHARDWISE_TRY(require_rank(x, "x", 3));
    Axis const experts = signature.carried("experts", x.size(0));
    Axis const tokens = signature.carried("tokens", x.size(1));
    Axis const in = signature.summed("in_channels", x.size(2));
    Axis const out = signature.carried("out_channels", out_channels);
    signature.input("x", x.dtype()) = {experts, tokens, in};
    signature.weight("weight", x.dtype()) = {experts, out, in};
    signature.output("y", x.dtype()) = {experts, tokens, out};
    signature.linear_in({0});
    signature.linear_in({1});
    signature.copies_become = out.factor;
    signature.operations_per_point = 2;
    return {};
  }

  ExpertsAttrs get_local_operator(InputShapes /*whole*/, TaskPieces const& task) const {
    return {task.outputs[0].box[2].size()};
  }
};

Result<Tensors> evaluate_experts(Operator const& op, std::span<Tensor const> inputs) {
  Tensor const& x = inputs[0];
  std::int64_t const out_channels = std::get<CustomOperator>(op).get_if<ExpertsAttrs>()->out_channels;
  return Tensors{Tensor::generate({{x.size(0), x.size(1), out_channels}}, [&](Dims const& at) {
    double sum = 0;
    for (std::int64_t i = 0; i < x.size(2); ++i) {
      sum += x[{at[0], at[1], i}] * inputs[1][{at[0], at[2], i}];
    }
    return sum;
  })};
}

}  // namespace

int main() {
  Operator const experts = CustomOperator{"experts", ExpertsAttrs{.out_channels = 6}};
  std::vector const inputs{TensorShape{{4, 5, 8}}};
  std::vector const options = get_valid_parallelizations(experts, inputs, 4).value();
  for (Parallelization const& option : options) {
    Verification const result = verify({experts, option.inputs}, {.evaluator = evaluate_experts}).value();
    std::cout << to_string(option.outputs[0]) << (result.matches() ? "" : ": " + result.mismatch) << '\n';
    if (!result.matches()) {
      return 1;
    }
  }
  return options.empty() ? 1 : 0;
}

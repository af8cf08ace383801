// An operator that scales each row to length 1. Tasks may split the rows, if they add up their squares.

#include <cmath>
#include <iostream>

#include <shardwise/op-attrs/parallelizations.h>
#include <shardwise/reference/verify.h>

using namespace shardwise;
using namespace shardwise::reference;

namespace {

struct UnitRowsAttrs {
  bool operator==(UnitRowsAttrs const&) const = default;

  static Status describe(InputShapes inputs, Signature& signature) {
    InputShape const x = inputs[0];
    SHARDWISE_TRY(require_floating(x, "x"));
    Axis const rows = signature.carried("rows", x.size(0));
    Axis const columns = signature.exchanged("columns", x.size(1));
    signature.input("x", x.dtype()) = {rows, columns};
    signature.output("y", x.dtype()) = {rows, columns};
    signature.exchange("squares", Combination::SUM, x.dtype(), {columns.factor}, {rows.factor});
    signature.operations_per_point = 3;
    return {};
  }
};

Rows add_squares(Tensor const& x) {
  Rows squares(x.size(0));
  for_each_position(x.box(), [&](Dims const& at) { squares[at[0]] += x[at] * x[at]; });
  return squares;
}

Tensors divide_by_length(Tensor const& x, Rows const& squares) {
  return {Tensor::generate(x.shape, [&](Dims const& at) { return x[at] / std::sqrt(squares[at[0]]); })};
}

Result<Tensors> evaluate_whole(Operator const& /*op*/, std::span<Tensor const> inputs) {
  return divide_by_length(inputs[0], add_squares(inputs[0]));
}

Result<Tensors> evaluate_piece(Operator const& /*op*/, std::span<Tensor const> inputs, TaskContext& task) {
  return divide_by_length(inputs[0], task.combine(0, add_squares(inputs[0])));
}

}  // namespace

int main() {
  Operator const unit_rows = CustomOperator{"unit_rows", UnitRowsAttrs{}};
  std::vector const inputs{TensorShape{{6, 9}}};
  std::vector const options = get_valid_parallelizations(unit_rows, inputs, 4, Allowances::all()).value();
  for (Parallelization const& option : options) {
    Query const query{.op = unit_rows, .inputs = option.inputs, .exchange = true, .any_cut = true};
    Verification const result =
        verify(query, {.evaluator = evaluate_whole, .task_evaluator = evaluate_piece, .gradients = true})
            .value();
    std::cout << option.outputs[0] << (result.matches() ? "" : ": " + result.mismatch) << '\n';
    if (!result.matches()) {
      return 1;
    }
  }
  return options.empty() ? 1 : 0;
}

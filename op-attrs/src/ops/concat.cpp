#include <shardwise/op-attrs/ops/concat.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {
namespace {

Result<std::int64_t> add_up(std::vector<std::int64_t> const& sizes) {
  std::int64_t total = 0;
  for (std::int64_t const size : sizes) {
    SHARDWISE_TRY(require_at_least("a size in sizes", size, 1));
    if (__builtin_add_overflow(total, size, &total)) {
      return refuse_at({"the parts together"}, Problem::COUNT_OVERFLOWS, "elements");
    }
  }
  return total;
}

}  // namespace

Status describe(ConcatAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const first = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_ASSIGN(int const dim, resolve_dim("dim", attrs.dim, first.rank()));
  signature.parts.resize(static_cast<std::size_t>(inputs.size()));
  for (int index = 0; index < inputs.size(); ++index) {
    signature.parts[index] = inputs[index].size(dim);
  }
  SHARDWISE_ASSIGN(std::int64_t const total, add_up(signature.parts));

  add_same_shaped_operands(signature, first, first.dtype(), inputs.size() > 1 ? IndexSet{dim} : IndexSet{},
                           FactorKind::PARTED);
  signature.factors[dim].size = total;
  signature.repeats_input = true;
  signature.inputs[0].axes[dim].size = PART_SIZE;
  signature.outputs[0].axes[dim].size = total;
  signature.linear_in({0});
  return {};
}

Status describe(SplitAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  SHARDWISE_TRY(require_inputs(inputs, 1));
  SHARDWISE_ASSIGN(int const dim, resolve_dim("dim", attrs.dim, x.rank()));
  SHARDWISE_ASSIGN(std::int64_t const total, add_up(attrs.sizes));
  SHARDWISE_TRY(require_at_least("the sum of sizes", total, 1));

  add_same_shaped_operands(signature, x, x.dtype(), attrs.sizes.size() > 1 ? IndexSet{dim} : IndexSet{},
                           FactorKind::PARTED);
  signature.parts = attrs.sizes;
  signature.repeats_output = true;
  signature.inputs[0].axes[dim].size = total;
  signature.outputs[0].axes[dim].size = PART_SIZE;
  signature.linear_in({0});
  return {};
}

SplitAttrs get_local_operator(SplitAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  int const dim = *resolve_dim("dim", attrs.dim, whole[0].rank());
  SplitAttrs local{attrs.dim};
  for (Piece const& part : task.outputs) {
    local.sizes.push_back(part.box[dim].size());
  }
  return local;
}

}  // namespace shardwise

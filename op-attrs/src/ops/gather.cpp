#include <shardwise/op-attrs/ops/gather.h>

#include <shardwise/op-attrs/describing.h>

namespace shardwise {
namespace {

template <typename Attrs>
Result<int> check_gather(Attrs const& attrs, InputShapes inputs) {
  SHARDWISE_TRY(require_inputs(inputs, 2));
  SHARDWISE_TRY(require_integer(inputs[1], "indices"));
  SHARDWISE_TRY(require_at_least("first_index", attrs.first_index.value_or(0), 0));
  return resolve_dim("dim", attrs.dim, inputs[0].rank());
}

/// Once the operands are there.
void describe_lookup(Signature& signature, int gathered, std::optional<std::int64_t> first_index) {
  Operand& x = signature.inputs[0];
  x.reading = Reading::SAMPLE;
  signature.unbroken.insert(x.axes[gathered].factor);
  signature.holds_indices(1, x.axes[gathered].size, first_index.has_value());
  signature.linear_in({0});
  if (x.dtype == DataType::BOOL) {
    signature.nonlinearity = "the type bool";
  }
}

template <typename Attrs>
Attrs localize_gather(Attrs const& attrs, InputShapes whole, TaskPieces const& task) {
  int const dim = *resolve_dim("dim", attrs.dim, whole[0].rank());
  return {attrs.dim, get_local_offset(attrs.first_index, task.reads[0][dim], whole[0].size(dim))};
}

}  // namespace

// A gather is a product with a one-hot tensor, so the gathered dimension is summed away.

Status describe(GatherAttrs const& attrs, InputShapes inputs, Signature& signature) {
  constexpr std::array<Label, MAX_RANK> INDEX_NAMES{"i0", "i1", "i2", "i3", "i4", "i5", "i6", "i7"};
  InputShape const x = inputs[0];
  InputShape const indices = inputs[1];
  SHARDWISE_ASSIGN(int const gathered, check_gather(attrs, inputs));

  Axes const& source =
      signature.input("x", x.dtype()).append(add_factors(signature, x, {gathered}, FactorKind::SUMMED));
  Axes& positions = signature.input("indices", indices.dtype());
  for (int dim = 0; dim < indices.rank(); ++dim) {
    positions.push_back(signature.carried(INDEX_NAMES[dim], indices.size(dim)));
  }
  Axes& result = signature.output("y", x.dtype());
  for (int dim = 0; dim < x.rank(); ++dim) {
    result.append(dim == gathered ? positions : Axes{source[dim]});
  }
  describe_lookup(signature, gathered, attrs.first_index);
  return {};
}

Status describe(GatherElementsAttrs const& attrs, InputShapes inputs, Signature& signature) {
  InputShape const x = inputs[0];
  InputShape const indices = inputs[1];
  SHARDWISE_ASSIGN(int const gathered, check_gather(attrs, inputs));
  SHARDWISE_TRY(require_rank(indices, "indices", x.rank()));

  Axes& source = signature.input("x", x.dtype());
  Axes& positions = signature.input("indices", indices.dtype());
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (dim != gathered && x.size(dim) < indices.size(dim)) {
      return refuse_at({"x", 0, dim}, Problem::SIZE_TOO_SMALL, "the indices", x.size(dim), indices.size(dim));
    }
    bool const lines_up = dim == gathered || x.size(dim) == indices.size(dim);
    positions.push_back(signature.factor(lines_up ? FactorKind::CARRIED : FactorKind::WHOLE, DIM_NAMES[dim],
                                         indices.size(dim)));
    source.push_back(dim == gathered ? signature.summed("gathered", x.size(dim))
                                     : positions.back().resized(x.size(dim)));
  }
  signature.output("y", x.dtype()).append(positions);
  describe_lookup(signature, gathered, attrs.first_index);
  return {};
}

GatherAttrs get_local_operator(GatherAttrs const& attrs, InputShapes whole, TaskPieces const& task) {
  return localize_gather(attrs, whole, task);
}

GatherElementsAttrs get_local_operator(GatherElementsAttrs const& attrs, InputShapes whole,
                                       TaskPieces const& task) {
  return localize_gather(attrs, whole, task);
}

}  // namespace shardwise

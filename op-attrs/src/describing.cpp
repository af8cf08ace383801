#include <shardwise/op-attrs/describing.h>

#include <cmath>

namespace shardwise {

Status require_representable(Label const& attribute, double value, DataType dtype) {
  Interval const range = get_value_range(dtype);
  bool const in_range = value >= range.lowest && value <= range.highest;
  if (!in_range || (!is_floating(dtype) && value != std::floor(value))) {
    return refuse(Problem::ATTRIBUTE_NOT_A_NUMBER, attribute, dtype);
  }
  return {};
}

Result<IndexSet> resolve_dims(Label const& attribute, Dims const& dims, int rank) {
  if (dims.overflowed()) {
    return refuse(Problem::OVER_LIMIT, "the rank", MAX_RANK);
  }
  IndexSet set;
  for (std::int64_t const given : dims) {
    SHARDWISE_ASSIGN(int const dim, resolve_dim(attribute, given, rank));
    if (set.contains(dim)) {
      return refuse(Problem::DIM_REPEATED, attribute, dim);
    }
    set.insert(dim);
  }
  return set;
}

Axes add_factors(Signature& signature, InputShape input, IndexSet special, FactorKind kind, int count) {
  Axes axes;
  for (int dim = 0; dim < std::min(count, input.rank()); ++dim) {
    axes.push_back(signature.factor(special.contains(dim) ? kind : FactorKind::CARRIED, DIM_NAMES[dim],
                                    input.size(dim)));
  }
  return axes;
}

Axes const& add_same_shaped_operands(Signature& signature, InputShape x, DataType output_dtype,
                                     IndexSet special, FactorKind kind) {
  Axes const& axes = signature.input("x", x.dtype()).append(add_factors(signature, x, special, kind));
  signature.output("y", output_dtype).append(axes);
  return axes;
}

Statistic& exchange_along(Signature& signature, Label const& name, Combination combination, DataType dtype,
                          Axes const& axes) {
  IndexSet const over = signature.find_factors(FactorKind::EXCHANGED);
  return signature.exchange(name, combination, dtype, over, get_factors(axes) - over);
}

Status check_region(Region const& region, Axes const& axes) {
  bool fits = !region.overflowed() && (region.empty() || region.size() == axes.size());
  for (int dim = 0; fits && dim < region.size(); ++dim) {
    fits = region[dim].begin >= 0 && region[dim].end >= region[dim].begin &&
           region[dim].size() == axes[dim].size;
  }
  return fits ? Status{} : refuse(Problem::PART_DOES_NOT_FIT, "region");
}

Axes add_broadcast_factors(Signature& signature, InputShapes inputs, int skipped) {
  int rank = 0;
  for (int index = 0; index < inputs.size(); ++index) {
    rank = std::max(rank, inputs[index].rank());
  }
  Axes axes;
  for (int dim = 0; dim < rank - skipped; ++dim) {
    // The first size above 1 counts; the engine reports an input that disagrees with it.
    std::int64_t size = 1;
    for (int index = 0; index < inputs.size() && size == 1; ++index) {
      size = inputs[index].size(dim - rank + inputs[index].rank());
    }
    axes.push_back(signature.carried(DIM_NAMES[dim], size));
  }
  return axes;
}

Axes get_broadcast_axes(Axes const& result, InputShape input, int skipped) {
  int const rank = input.rank() - skipped;
  Axes axes;
  for (int dim = 0; dim < rank; ++dim) {
    Axis const axis = result[dim - rank + result.size()];
    axes.push_back(input.size(dim) == 1 && axis.size != 1 ? UNIT_AXIS : axis);
  }
  return axes;
}

}  // namespace shardwise

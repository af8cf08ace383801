#include "evaluation.h"

namespace shardwise::reference {
namespace {

/// `x` at `position` with `index` along `dim`; zero where `x` holds only other entries.
double look_up(Tensor const& x, Dims const& position, int dim, double index,
               std::optional<std::int64_t> first) {
  double const local = index - static_cast<double>(first.value_or(0));
  return local >= 0 && local < static_cast<double>(x.size(dim))
             ? x[with(position, dim, static_cast<std::int64_t>(local))]
             : 0;
}

}  // namespace

Tensor compute(EmbeddingAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor const& indices = inputs[0];
  int const last = shape.rank() - 1;
  return Tensor::generate(shape, [&](Dims const& at) {
    auto const entry = [&](Dims const& index_at) {
      return look_up(inputs[1], {0, at[last]}, 0, indices[index_at], attrs.first_entry);
    };
    if (!attrs.aggr) {
      return entry({at.begin(), at.begin() + last});
    }
    Sum sum{shape.dtype};
    for (std::int64_t feature = 0; feature < indices.size(last); ++feature) {
      sum.add(entry(with(at, last, feature)));
    }
    return attrs.aggr == AggregateOp::AVG ? sum.divided_by(static_cast<double>(attrs.divisor.value_or(indices.size(last)))) : sum.value();
  });
}

Tensor compute(GatherAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const dim = resolve(attrs.dim, inputs[0].rank());
  return Tensor::generate(shape, [&](Dims const& at) {
    std::int64_t const* const index_begin = at.begin() + dim;
    std::int64_t const* const index_end = index_begin + inputs[1].rank();
    Dims const source = Dims{at.begin(), index_begin}.append({0}).append(Dims{index_end, at.end()});
    return look_up(inputs[0], source, dim, inputs[1][Dims{index_begin, index_end}], attrs.first_index);
  });
}

Tensor compute(GatherElementsAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const dim = resolve(attrs.dim, shape.rank());
  return Tensor::generate(
      shape, [&](Dims const& at) { return look_up(inputs[0], at, dim, inputs[1][at], attrs.first_index); });
}

}  // namespace shardwise::reference

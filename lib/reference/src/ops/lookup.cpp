#include "evaluation.h"

namespace shardwise::reference {
namespace {

/// Empty where `x` holds only other entries along `dim`.
std::optional<std::int64_t> find_local_index(Tensor const& x, int dim, double index,
                                             std::optional<std::int64_t> first) {
  double const local = index - static_cast<double>(first.value_or(0));
  if (local >= 0 && local < static_cast<double>(x.size(dim))) {
    return static_cast<std::int64_t>(local);
  }
  return std::nullopt;
}

/// `x` at `position` with `index` along `dim`; zero where `x` holds only other entries.
double look_up(Tensor const& x, Dims const& position, int dim, double index,
               std::optional<std::int64_t> first) {
  std::optional<std::int64_t> const local = find_local_index(x, dim, index, first);
  return local ? x[with(position, dim, *local)] : 0;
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
    return attrs.aggr == AggregateOp::AVG
               ? sum.divided_by(static_cast<double>(attrs.divisor.value_or(indices.size(last))))
               : sum.value();
  });
}

Tensor compute(EmbeddingBagAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor const& indices = inputs[0];
  Tensor const& bounds = inputs[1];
  return Tensor::generate(shape, [&](Dims const& at) {
    Range const bag = read_bounds(bounds, at[0], attrs.first_position, indices.size(0));
    double result = 0;
    for (std::int64_t member = bag.begin; member < bag.end; ++member) {
      double const value = look_up(inputs.back(), {0, at[1]}, 0, indices[{member}], attrs.first_entry);
      if (attrs.mode == BagMode::MAX) {
        result = member == bag.begin ? value : max_of(result, value);
      } else {
        result += value * (attrs.use_weights ? inputs[2][{member}] : 1);
      }
    }
    return attrs.mode == BagMode::MEAN && !bag.empty() ? result / (bounds[{at[0], 1}] - bounds[{at[0], 0}])
                                                       : result;
  });
}

Tensor compute(ScatterAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const dim = resolve(attrs.dim, shape.rank());
  Tensor const& updates = inputs[2];
  Tensor y = inputs[0];
  for_each_position(updates.box(), [&](Dims const& at) {
    if (auto const local = find_local_index(y, dim, read_broadcast(inputs[1], at), attrs.first_index)) {
      double& target = y[with(at, dim, *local)];
      target = attrs.add ? add(shape.dtype, target, updates[at]) : updates[at];
    }
  });
  return y;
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

#include <numeric>

#include "evaluation.h"

namespace shardwise::reference {
namespace {

IndexSet resolve_all(Dims const& dims, int rank) {
  IndexSet set;
  for (std::int64_t const dim : dims) {
    set.insert(resolve(dim, rank));
  }
  return set;
}

/// Calls `visit` with each box that spans the dimensions in `along`, and one position of the others.
template <typename Visit>
void for_each_lane(Tensor const& x, IndexSet along, Visit const& visit) {
  Box starts = x.box();
  for (int dim = 0; dim < x.rank(); ++dim) {
    starts[dim].end = along.contains(dim) ? 1 : x.size(dim);
  }
  for_each_position(starts, [&](Dims const& start) {
    Box lane = x.box();
    for (int dim = 0; dim < x.rank(); ++dim) {
      lane[dim] = along.contains(dim) ? lane[dim] : Range{start[dim], start[dim] + 1};
    }
    visit(lane);
  });
}

std::vector<double> read_lane(Tensor const& x, Box const& lane) {
  return crop(x, x.box(), lane).values;
}

void write_lane(Tensor& y, Box const& lane, std::vector<double> values) {
  add_overlap({{get_dims(lane)}, std::move(values)}, lane, y, y.box());
}

double sum_of(std::vector<double> const& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

/// To mean 0, if `centres`, and mean square 1.
std::vector<double> standardise(std::vector<double> values, bool centres, double epsilon) {
  auto const count = static_cast<double>(values.size());
  double const mean = centres ? sum_of(values) / count : 0;
  double squares = 0;
  for (double& value : values) {
    value -= mean;
    squares += value * value;
  }
  for (double& value : values) {
    value /= std::sqrt(squares / count + epsilon);
  }
  return values;
}

Tensor normalise(Inputs inputs, Dims const& dims, bool centres, double epsilon) {
  Tensor const& x = inputs[0];
  Tensor y = Tensor::filled(x.shape);
  for_each_lane(x, resolve_all(dims, x.rank()), [&](Box const& lane) {
    std::vector<double> values = standardise(read_lane(x, lane), centres, epsilon);
    for (std::size_t index = 0; index < values.size(); ++index) {
      values[index] *= inputs.size() > 1 ? inputs[1].values[index] : 1;
      values[index] += inputs.size() > 2 ? inputs[2].values[index] : 0;
    }
    write_lane(y, lane, std::move(values));
  });
  return y;
}

}  // namespace

Tensor compute(SoftmaxAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor y = Tensor::filled(shape);
  for_each_lane(y, {resolve(attrs.dim, y.rank())}, [&](Box const& lane) {
    std::vector<double> values = read_lane(inputs[0], lane);
    double const greatest = std::accumulate(values.begin(), values.end(), values[0], max_of);
    double total = 0;
    for (double const value : values) {
      total += std::exp(value - greatest);
    }
    for (double& value : values) {
      value = attrs.log ? value - greatest - std::log(total) : std::exp(value - greatest) / total;
    }
    write_lane(y, lane, std::move(values));
  });
  return y;
}

Tensor compute(LayerNormAttrs const& attrs, Inputs inputs, TensorShape const& /*shape*/) {
  return normalise(inputs, attrs.dims, true, attrs.epsilon);
}

Tensor compute(RmsNormAttrs const& attrs, Inputs inputs, TensorShape const& /*shape*/) {
  return normalise(inputs, attrs.dims, false, attrs.epsilon);
}

Tensor compute(BatchNormAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  enum { X, SCALE, SHIFT, MEAN, VARIANCE };
  Tensor const& x = inputs[X];
  Tensor standardised = Tensor::filled(shape);
  if (attrs.training) {
    for_each_position(get_whole_box({attrs.groups, x.size(1)}), [&](Dims const& at) {
      Box lane = x.box();
      lane[0] = get_piece_range(x.size(0), attrs.groups, at[0]);
      lane[1] = {at[1], at[1] + 1};
      write_lane(standardised, lane, standardise(read_lane(x, lane), true, attrs.epsilon));
    });
  }
  return Tensor::generate(shape, [&](Dims const& at) {
    Dims const channel{at[1]};
    double const value = attrs.training ? standardised[at]
                                        : (x[at] - inputs[MEAN][channel]) /
                                              std::sqrt(inputs[VARIANCE][channel] + attrs.epsilon);
    return value * inputs[SCALE][channel] + inputs[SHIFT][channel];
  });
}

Tensor compute(CrossEntropyAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor const logs = compute(SoftmaxAttrs{attrs.dim, true}, inputs, inputs[0].shape);
  std::vector<double> losses;
  for_each_lane(logs, {resolve(attrs.dim, logs.rank())}, [&](Box const& lane) {
    losses.push_back(-read_lane(logs, lane)[static_cast<std::size_t>(inputs[1].values[losses.size()])]);
  });
  if (attrs.reduction == LossReduction::NONE) {
    return {shape, losses};
  }
  std::int64_t const divisor =
      attrs.reduction == LossReduction::MEAN ? attrs.divisor.value_or(std::ssize(losses)) : 1;
  return {shape, {sum_of(losses) / static_cast<double>(divisor)}};
}

Tensor compute(ReduceAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  using enum ReduceOp;
  auto const reduce = [&](std::vector<double> const& values) {
    if (attrs.function == SUM || attrs.function == MEAN) {
      Sum sum{shape.dtype};
      for (double const value : values) {
        sum.add(value);
      }
      return attrs.function == MEAN ? sum.divided_by(static_cast<double>(attrs.divisor.value_or(std::ssize(values)))) : sum.value();
    }
    if (attrs.function == PROD) {
      return std::accumulate(values.begin(), values.end(), 1.0, [&](double a, double b) { return multiply(shape.dtype, a, b); });
    }
    bool const largest = attrs.function == MAX || attrs.function == ARG_MAX;
    auto const extreme = std::min_element(values.begin(), values.end(),
                                          [&](double a, double b) { return is_more_extreme(a, b, largest); });
    return attrs.function == ARG_MAX || attrs.function == ARG_MIN ? static_cast<double>(extreme - values.begin()) : *extreme;
  };
  Tensor y{shape};
  for_each_lane(inputs[0], resolve_all(attrs.dims, inputs[0].rank()),
                [&](Box const& lane) { y.values.push_back(reduce(read_lane(inputs[0], lane))); });
  return y;
}

Tensor compute(CumulativeSumAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor y = Tensor::filled(shape);
  for_each_lane(y, {resolve(attrs.dim, y.rank())}, [&](Box const& lane) {
    std::vector<double> values = read_lane(inputs[0], lane);
    double total = 0;
    for (std::size_t step = 0; step < values.size(); ++step) {
      double& value = values[attrs.reverse ? values.size() - 1 - step : step];
      double const before = std::exchange(total, add(shape.dtype, total, value));
      value = attrs.exclusive ? before : total;
    }
    write_lane(y, lane, std::move(values));
  });
  return y;
}

Tensors compute(TopKAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const dim = resolve(attrs.dim, shape.rank());
  Tensors outputs{Tensor::filled(shape), Tensor::filled({shape.dims, DataType::I64})};
  for_each_lane(inputs[0], {dim}, [&](Box const& lane) {
    std::vector<double> const values = read_lane(inputs[0], lane);
    std::vector<std::size_t> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
      return is_more_extreme(values[a], values[b], attrs.largest);
    });
    Dims at = lane.map([](Range range) { return range.begin; });
    for (; at[dim] < attrs.k; ++at[dim]) {
      outputs[0][at] = values[order[at[dim]]];
      outputs[1][at] = static_cast<double>(order[at[dim]]);
    }
  });
  return outputs;
}

}  // namespace shardwise::reference

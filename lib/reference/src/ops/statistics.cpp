#include "lanes.h"

// These work on whole lanes, and know nothing of phases: exchanging.cpp is checked against them.

namespace shardwise::reference {
namespace {

double reduce_lane(ReduceAttrs const& attrs, DataType dtype, Lane const& values) {
  using enum ReduceOp;
  switch (attrs.function) {
    case SUM:
      return sum_lane(dtype, values).value();
    case MEAN:
      return sum_lane(dtype, values)
          .divided_by(static_cast<double>(attrs.divisor.value_or(std::ssize(values))));
    case PROD:
      return multiply_lane(dtype, values);
    case VARIANCE:
      return Moments::measure(values).variance(attrs.correction.value_or(1));
    case MAX:
    case MIN:
      return values[find_extreme(values, attrs.function == MAX)];
    case ARG_MAX:
    case ARG_MIN:
      break;
  }
  return static_cast<double>(find_extreme(values, attrs.function == ARG_MAX));
}

/// The first values of each sorted lane, as many as `shape` holds, and their indices.
Tensors take_sorted(Tensor const& x, std::int64_t given_dim, bool descending, TensorShape const& shape) {
  int const dim = resolve(given_dim, shape.rank());
  Tensors outputs{Tensor::filled(shape), Tensor::filled({shape.dims, DataType::I64})};
  for_each_lane(x, {dim}, [&](Box const& lane, std::size_t /*number*/) {
    Lane const values = read_lane(x, lane);
    std::vector<std::size_t> const order = sort_lane(values, descending);
    Dims at = lane.map([](Range range) { return range.begin; });
    for (; at[dim] < shape.dims[dim]; ++at[dim]) {
      outputs[0][at] = values[order[at[dim]]];
      outputs[1][at] = static_cast<double>(order[at[dim]]);
    }
  });
  return outputs;
}

}  // namespace

Tensor compute(SoftmaxAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor y = Tensor::filled(shape);
  for_each_lane(y, {resolve(attrs.dim, y.rank())}, [&](Box const& lane, std::size_t /*number*/) {
    Lane values = read_lane(inputs[0], lane);
    Exponentials const exponentials = Exponentials::measure(values);
    for (double& value : values) {
      value = attrs.log ? exponentials.log_share(value) : exponentials.share(value);
    }
    write_lane(y, lane, std::move(values));
  });
  return y;
}

Tensor compute(CrossEntropyAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  int const dim = resolve(attrs.dim, inputs[0].rank());
  Tensor const logs = compute(SoftmaxAttrs{attrs.dim, true}, inputs, inputs[0].shape);
  auto const weight = [&](std::size_t label) {
    return attrs.use_class_weights ? inputs[2].values[label] : 1;
  };
  Lane losses;
  double count = 0;
  for_each_lane(logs, {dim}, [&](Box const& lane, std::size_t sample) {
    double& loss = losses.emplace_back();
    if (is_ignored(attrs, inputs[1].values[sample], logs.size(dim))) {
      return;
    }
    Lane const values = read_lane(logs, lane);
    auto const label = static_cast<std::size_t>(inputs[1].values[sample]);
    loss -= (1 - attrs.label_smoothing) * weight(label) * values[label];
    for (std::size_t other = 0; attrs.label_smoothing > 0 && other < values.size(); ++other) {
      loss -= attrs.label_smoothing / static_cast<double>(values.size()) * weight(other) * values[other];
    }
    count += weight(label);
  });
  return reduce_losses(attrs, std::move(losses), count, shape);
}

Tensor reduce_losses(CrossEntropyAttrs const& attrs, std::vector<double> losses, double count,
                     TensorShape const& shape) {
  if (attrs.reduction == LossReduction::NONE) {
    return {shape, std::move(losses)};
  }
  double const divisor = attrs.divisor ? static_cast<double>(*attrs.divisor) : count;
  return {shape,
          {sum_lane(shape.dtype, losses).divided_by(attrs.reduction == LossReduction::MEAN ? divisor : 1)}};
}

Tensor compute(ReduceAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor const& x = inputs[0];
  Tensor y{shape};
  for_each_lane(x, resolve_all(attrs.dims, x.rank()), [&](Box const& lane, std::size_t /*number*/) {
    y.values.push_back(reduce_lane(attrs, x.shape.dtype, read_lane(x, lane)));
  });
  return y;
}

Tensor compute(CumulativeSumAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  Tensor y = Tensor::filled(shape);
  for_each_lane(y, {resolve(attrs.dim, y.rank())}, [&](Box const& lane, std::size_t /*number*/) {
    Lane values = read_lane(inputs[0], lane);
    Sum total{shape.dtype};
    for (std::size_t step = 0; step < values.size(); ++step) {
      double& value = values[attrs.reverse ? values.size() - 1 - step : step];
      double const before = total.value();
      total.add(value);
      value = attrs.exclusive ? before : total.value();
    }
    write_lane(y, lane, std::move(values));
  });
  return y;
}

Tensors compute(TopKAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return take_sorted(inputs[0], attrs.dim, attrs.largest, shape);
}

Tensors compute(SortAttrs const& attrs, Inputs inputs, TensorShape const& shape) {
  return take_sorted(inputs[0], attrs.dim, attrs.descending, shape);
}

}  // namespace shardwise::reference

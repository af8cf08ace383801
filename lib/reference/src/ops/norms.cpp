#include "lanes.h"

namespace shardwise::reference {
namespace {

/// Each lane's moments, or with a task those of the whole lane that it is a part of.
Rows measure_lanes(Tensor const& x, IndexSet along, TaskContext* task) {
  Rows rows;
  for_each_lane(x, along, [&](Box const& lane, std::size_t /*number*/) {
    Moments::measure(read_lane(x, lane)).append_to(rows);
  });
  return combine_if_split(task, std::move(rows));
}

Tensor standardise(Tensor x, IndexSet along, Rows const& moments, double epsilon) {
  for_each_lane(x, along, [&](Box const& lane, std::size_t number) {
    Moments const own = Moments::read(moments, number);
    double const deviation = std::sqrt(own.variance() + epsilon);
    for_each_position(lane, [&](Dims const& at) { x[at] = (x[at] - own.mean) / deviation; });
  });
  return x;
}

/// Applies a scale and a shift, as far as they are given. They have the dimensions in `along`.
Tensor apply_weights(Tensor y, IndexSet along, Inputs weights) {
  for_each_lane(y, along, [&](Box const& lane, std::size_t /*number*/) {
    std::size_t index = 0;
    for_each_position(lane, [&](Dims const& at) {
      y[at] *= weights.empty() ? 1 : weights[0].values[index];
      y[at] += weights.size() > 1 ? weights[1].values[index] : 0;
      ++index;
    });
  });
  return y;
}

std::int64_t count_elements_from(Tensor const& x, int first_dim) {
  return std::accumulate(x.shape.dims.begin() + first_dim, x.shape.dims.end(), std::int64_t{1},
                         std::multiplies{});
}

}  // namespace

Tensor compute(LayerNormAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task) {
  IndexSet const along = resolve_all(attrs.dims, shape.rank());
  return apply_weights(standardise(inputs[0], along, measure_lanes(inputs[0], along, task), attrs.epsilon),
                       along, inputs.subspan(1));
}

Tensor compute(RmsNormAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task) {
  IndexSet const along = resolve_all(attrs.dims, shape.rank());
  Rows squares;
  for_each_lane(inputs[0], along, [&](Box const& lane, std::size_t /*number*/) {
    Lane const values = read_lane(inputs[0], lane);
    squares.push_back(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  });
  Dims const whole = task != nullptr ? task->get_whole_dims(0) : shape.dims;
  double count = 1;
  for (int const dim : along) {
    count *= static_cast<double>(whole[dim]);
  }
  Rows about_zero;
  for (double const total : combine_if_split(task, std::move(squares))) {
    Moments{count, 0, total}.append_to(about_zero);
  }
  return apply_weights(standardise(inputs[0], along, about_zero, attrs.epsilon), along, inputs.subspan(1));
}

Tensors compute(BatchNormAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task) {
  enum { X, SCALE, SHIFT, MEAN, VARIANCE };
  std::int64_t const channels = shape.dims[1];
  // As `[groups, samples, channels, rest]`.
  Tensor const x{{{attrs.groups, shape.dims[0] / std::max<std::int64_t>(attrs.groups, 1), channels,
                   count_elements_from(inputs[X], 2)}},
                 inputs[X].values};
  IndexSet const along{1, 3};
  Rows moments;
  if (attrs.training) {
    moments = measure_lanes(x, along, task);
  }
  for (std::int64_t channel = 0; !attrs.training && channel < channels; ++channel) {
    Moments{1, inputs[MEAN].values[channel], inputs[VARIANCE].values[channel]}.append_to(moments);
  }
  Tensors outputs{apply_weights({shape, standardise(x, along, moments, attrs.epsilon).values}, {1},
                                inputs.subspan(SCALE, 2))};
  if (attrs.training && attrs.momentum) {
    for (int const input : {MEAN, VARIANCE}) {
      outputs.push_back(Tensor::generate(inputs[input].shape, [&](Dims const& at) {
        double batch = 0;
        for (std::int64_t group = 0; group < attrs.groups; ++group) {
          Moments const own = Moments::read(moments, group * channels + at[0]);
          batch += (input == MEAN ? own.mean : own.variance(1)) / static_cast<double>(attrs.groups);
        }
        return (1 - *attrs.momentum) * inputs[input][at] + *attrs.momentum * batch;
      }));
    }
  }
  return outputs;
}

Tensor compute(GroupNormAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task) {
  Tensor const x{{{shape.dims[0], attrs.groups, count_elements_from(inputs[0], 1) / attrs.groups}},
                 inputs[0].values};
  return apply_weights({shape, standardise(x, {2}, measure_lanes(x, {2}, task), attrs.epsilon).values}, {1},
                       inputs.subspan(1));
}

}  // namespace shardwise::reference

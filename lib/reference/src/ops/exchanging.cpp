#include "lanes.h"

// The operators of statistics.cpp, in a task that holds only a part of each lane.

namespace shardwise::reference {
namespace {

/// Appends a row for each lane by `reduce`, and gives the group's result.
template <typename Reduce>
Rows combine_lanes(TaskContext& task, Tensor const& x, IndexSet along, Reduce const& reduce) {
  Rows rows;
  for_each_lane(x, along,
                [&](Box const& lane, std::size_t number) { reduce(read_lane(x, lane), number, rows); });
  return task.combine(0, std::move(rows));
}

/// For each element of a lane, its row-major index in the whole lane.
std::vector<double> list_whole_positions(TaskContext const& task, IndexSet along) {
  Region const& held = task.pieces().reads[0];
  Dims const whole = task.get_whole_dims(0);
  Box lane;
  for (int const dim : along) {
    lane.push_back({0, held[dim].size()});
  }
  std::vector<double> positions;
  for_each_position(lane, [&](Dims const& at) {
    std::int64_t index = 0;
    int axis = 0;
    for (int const dim : along) {
      index = index * whole[dim] + held.get_position(dim, at[axis++]);
    }
    positions.push_back(static_cast<double>(index));
  });
  return positions;
}

/// Splits rows of `width` values and `width` positions.
std::pair<Lane, Lane> separate_winners(Rows const& rows, std::size_t width) {
  std::pair<Lane, Lane> parts;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    (index / width % 2 == 0 ? parts.first : parts.second).push_back(rows[index]);
  }
  return parts;
}

Lane find_winners(ReduceOp function, Tensor const& x, IndexSet along, TaskContext& task) {
  using enum ReduceOp;
  std::vector<double> const positions = list_whole_positions(task, along);
  Rows const rows = combine_lanes(task, x, along, [&](Lane const& values, std::size_t /*number*/, Rows& own) {
    std::size_t const winner = find_extreme(values, function == MAX || function == ARG_MAX);
    own.insert(own.end(),
               {values.empty() ? 0 : values[winner], values.empty() ? NO_POSITION : positions[winner]});
  });
  std::pair<Lane, Lane> winners = separate_winners(rows, 1);
  return std::move(function == MAX || function == MIN ? winners.first : winners.second);
}

Lane find_variances(std::int64_t correction, Tensor const& x, IndexSet along, TaskContext& task) {
  Rows const rows = combine_lanes(task, x, along, [](Lane const& values, std::size_t /*number*/, Rows& own) {
    Moments::measure(values).append_to(own);
  });
  Lane variances(rows.size() / 3);
  for (std::size_t row = 0; row < variances.size(); ++row) {
    variances[row] = Moments::read(rows, row).variance(correction);
  }
  return variances;
}

}  // namespace

Tensor compute(SoftmaxAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext& task) {
  IndexSet const along{resolve(attrs.dim, shape.rank())};
  Rows const rows =
      combine_lanes(task, inputs[0], along, [](Lane const& values, std::size_t /*number*/, Rows& own) {
        Exponentials::measure(values).append_to(own);
      });
  Tensor y = Tensor::filled(shape);
  for_each_lane(y, along, [&](Box const& lane, std::size_t number) {
    Exponentials const all = Exponentials::read(rows, 2 * number);
    for_each_position(lane, [&](Dims const& at) {
      y[at] = attrs.log ? all.log_share(inputs[0][at]) : all.share(inputs[0][at]);
    });
  });
  return y;
}

Tensor compute(CrossEntropyAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext& task) {
  enum { WEIGHED_LOGITS = 2, WEIGHED_TARGETS, LABEL_WEIGHT };
  int const dim = resolve(attrs.dim, inputs[0].rank());
  std::int64_t const classes = task.get_whole_dims(0)[dim];
  std::vector<double> const own_classes = list_whole_positions(task, {dim});
  Lane const& labels = inputs[1].values;
  std::size_t const row_size = (attrs.use_class_weights ? LABEL_WEIGHT : WEIGHED_LOGITS) + 1;

  Rows const rows =
      combine_lanes(task, inputs[0], {dim}, [&](Lane const& logits, std::size_t sample, Rows& own) {
        Exponentials::measure(logits).append_to(own);
        std::array<double, LABEL_WEIGHT + 1> row{};
        for (std::size_t index = 0; index < logits.size(); ++index) {
          double const weight = attrs.use_class_weights ? inputs[2].values[index] : 1;
          double const is_label = own_classes[index] == labels[sample] ? 1 : 0;
          double const target =
              (1 - attrs.label_smoothing) * is_label + attrs.label_smoothing / static_cast<double>(classes);
          row[WEIGHED_LOGITS] += target == 0 ? 0 : target * weight * logits[index];
          row[WEIGHED_TARGETS] += target * weight;
          row[LABEL_WEIGHT] += is_label * weight;
        }
        own.insert(own.end(), row.begin() + WEIGHED_LOGITS, row.begin() + row_size);
      });

  Lane losses(labels.size());
  double count = 0;
  for (std::size_t sample = 0; sample < labels.size(); ++sample) {
    if (!is_ignored(attrs, labels[sample], classes)) {
      std::size_t const start = sample * row_size;
      double const log_sum_exp = -Exponentials::read(rows, start).log_share(0);
      losses[sample] = log_sum_exp * (attrs.use_class_weights ? rows[start + WEIGHED_TARGETS] : 1) -
                       rows[start + WEIGHED_LOGITS];
      count += attrs.use_class_weights ? rows[start + LABEL_WEIGHT] : 1;
    }
  }
  return reduce_losses(attrs, std::move(losses), task.combine(1, {count})[0], shape);
}

Tensor compute(ReduceAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext& task) {
  using enum ReduceOp;
  Tensor const& x = inputs[0];
  IndexSet const along = resolve_all(attrs.dims, x.rank());
  switch (attrs.function) {
    case SUM:
    case MEAN:
      return compute(attrs, inputs, shape);
    case PROD:
      return {shape,
              combine_lanes(task, x, along, [&](Lane const& values, std::size_t /*number*/, Rows& own) {
                own.push_back(multiply_lane(shape.dtype, values));
              })};
    case VARIANCE:
      return {shape, find_variances(attrs.correction.value_or(1), x, along, task)};
    case MAX:
    case MIN:
    case ARG_MAX:
    case ARG_MIN:
      break;
  }
  return {shape, find_winners(attrs.function, x, along, task)};
}

Tensor compute(CumulativeSumAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext& task) {
  IndexSet const along{resolve(attrs.dim, shape.rank())};
  Rows const before =
      combine_lanes(task, inputs[0], along, [&](Lane const& values, std::size_t /*number*/, Rows& own) {
        own.push_back(sum_lane(shape.dtype, values).value());
      });
  Tensor y = compute(attrs, inputs, shape);
  for_each_lane(y, along, [&](Box const& lane, std::size_t number) {
    for_each_position(lane, [&](Dims const& at) { y[at] = add(shape.dtype, y[at], before[number]); });
  });
  return y;
}

Tensors compute(TopKAttrs const& attrs, Inputs inputs, TensorShape const& shape, TaskContext& task) {
  int const dim = resolve(attrs.dim, shape.rank());
  auto const k = static_cast<std::size_t>(shape.dims[dim]);
  std::vector<double> const positions = list_whole_positions(task, {dim});
  // Among the smallest NaN comes last, so it travels as an infinity that lies past the end of the lane.
  auto const end = static_cast<double>(task.get_whole_dims(0)[dim]);
  Rows const rows =
      combine_lanes(task, inputs[0], {dim}, [&](Lane const& values, std::size_t /*number*/, Rows& own) {
        std::vector<std::size_t> const order = sort_lane(values, attrs.largest);
        std::size_t const start = own.size();
        own.resize(start + 2 * k, NO_POSITION);
        for (std::size_t place = 0; place < std::min(k, order.size()); ++place) {
          bool const is_disguised = !attrs.largest && std::isnan(values[order[place]]);
          own[start + place] = is_disguised ? HUGE_VAL : values[order[place]];
          own[start + k + place] = positions[order[place]] + (is_disguised ? end : 0);
        }
      });
  Tensors outputs{Tensor::filled(shape), Tensor::filled({shape.dims, DataType::I64})};
  for_each_lane(outputs[0], {dim}, [&](Box const& lane, std::size_t number) {
    for_each_position(lane, [&](Dims const& at) {
      std::size_t const place = 2 * k * number + at[dim];
      bool const is_disguised = rows[place + k] >= end;
      outputs[0][at] = is_disguised ? std::nan("") : rows[place];
      outputs[1][at] = rows[place + k] - (is_disguised ? end : 0);
    });
  });
  return outputs;
}

}  // namespace shardwise::reference

#include "evaluation.h"

namespace shardwise::reference {
namespace {

/// What one window reads along one axis.
struct Taps {
  std::int64_t first = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;    ///< Of those that lie in the input.
  std::int64_t counted = 0;  ///< By an average.
};

/// What both kinds of pool come to.
struct Pooling {
  PoolOp pool_type;
  int first_dim;
  double p;
  bool return_indices;
  std::optional<std::int64_t> divisor{};
  std::optional<Activation> activation{};
  std::vector<std::vector<Taps>> taps{};  ///< By axis, then by output.
  Dims plane{};                           ///< The whole's spatial sizes.
  Region held{};                          ///< What the input is of that plane.

  bool picks() const { return pool_type == PoolOp::MAX || pool_type == PoolOp::MIN; }
};

template <typename Attrs>
Pooling start_pooling(Attrs const& attrs, Tensor const& x, TaskContext const* task) {
  Pooling pooling{attrs.pool_type, get_first_spatial_dim(attrs.layout), attrs.p.value_or(2),
                  attrs.return_indices};
  Dims const whole = task != nullptr ? task->get_whole_dims(0) : x.shape.dims;
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    int const dim = pooling.first_dim + axis;
    std::int64_t const begin = attrs.part ? attrs.part->input_begin[axis] : 0;
    pooling.plane.push_back(attrs.part ? attrs.part->input_size[axis] : whole[dim]);
    pooling.held.push_back({begin, begin + x.size(dim)});
  }
  for (int axis = 0; task != nullptr && !attrs.part && axis < x.rank() - 2; ++axis) {
    pooling.held.set_runs(axis, task->pieces().reads[0].runs(pooling.first_dim + axis));
  }
  return pooling;
}

/// Calls `visit` with each value under the window at `at`, and its position in the spatial dimensions.
template <typename Visit>
void for_each_tap(Pooling const& pooling, Tensor const& x, Dims at, Visit const& visit) {
  InlineVector<Taps const*, MAX_RANK> taps;
  Box box;
  for (std::vector<Taps> const& axis : pooling.taps) {
    taps.push_back(&axis[at[pooling.first_dim + box.size()]]);
    box.push_back({0, taps.back()->count});
  }
  for_each_position(box, [&](Dims spatial) {
    for (int axis = 0; axis < spatial.size(); ++axis) {
      at[pooling.first_dim + axis] = spatial[axis] = taps[axis]->first + spatial[axis] * taps[axis]->step;
    }
    visit(x[at], spatial);
  });
}

Tensors pool_extremes(Pooling const& pooling, Tensor const& x, TensorShape const& shape, TaskContext* task) {
  Rows winners;
  for_each_position(get_whole_box(shape.dims), [&](Dims const& at) {
    double best = 0;
    double position = NO_POSITION;
    for_each_tap(pooling, x, at, [&](double value, Dims const& spatial) {
      if (position == NO_POSITION || is_more_extreme(value, best, pooling.pool_type == PoolOp::MAX)) {
        best = value;
        position = static_cast<double>(ravel(pooling.held.get_position(spatial), pooling.plane));
      }
    });
    winners.insert(winners.end(), {best, position});
  });
  winners = combine_if_split(task, std::move(winners));
  Tensors outputs{{shape}, {{shape.dims, DataType::I64}}};
  for (std::size_t index = 0; index < winners.size(); index += 2) {
    outputs[0].values.push_back(activate(pooling.activation, winners[index]));
    outputs[1].values.push_back(winners[index + 1]);
  }
  outputs.resize(pooling.return_indices ? 2 : 1);
  return outputs;
}

double get_divisor(Pooling const& pooling, Dims const& at) {
  if (pooling.divisor) {
    return static_cast<double>(*pooling.divisor);
  }
  double count = 1;
  for (int axis = 0; axis < std::ssize(pooling.taps); ++axis) {
    count *= static_cast<double>(pooling.taps[axis][at[pooling.first_dim + axis]].counted);
  }
  return count;
}

Tensor pool_sums(Pooling const& pooling, Tensor const& x, TensorShape const& shape, TaskContext* task) {
  bool const is_lp = pooling.pool_type == PoolOp::LP;
  DataType const accumulator =
      task != nullptr ? task->pieces().exchanges[0].dtype : get_widest_like(shape.dtype);
  Rows totals;
  for_each_position(get_whole_box(shape.dims), [&](Dims const& at) {
    Sum sum{shape.dtype};
    for_each_tap(pooling, x, at, [&](double value, Dims const& /*spatial*/) {
      sum.add(is_lp ? std::pow(std::abs(value), pooling.p) : value);
    });
    totals.push_back(sum.value_in(accumulator));
  });
  totals = combine_if_split(task, std::move(totals));
  return Tensor::generate(shape, [&](Dims const& at) {
    double const total = totals[ravel(at, shape.dims)];
    double const divisor = pooling.pool_type == PoolOp::AVG ? get_divisor(pooling, at) : 1;
    return activate(pooling.activation,
                    is_lp ? std::pow(total, 1 / pooling.p) : round_for(shape.dtype, total / divisor));
  });
}

Tensors run_pooling(Pooling const& pooling, Tensor const& x, TensorShape const& shape, TaskContext* task) {
  return pooling.picks() ? pool_extremes(pooling, x, shape, task)
                         : Tensors{pool_sums(pooling, x, shape, task)};
}

Taps list_window_taps(Window const& window, std::int64_t output, std::int64_t size, bool counts_padding) {
  Taps taps{.step = window.dilation};
  for (std::int64_t tap = 0; tap < window.kernel; ++tap) {
    std::int64_t const index = window.start(output) + tap * window.dilation;
    bool const is_read = index >= 0 && index < size;
    if (is_read && taps.count++ == 0) {
      taps.first = index;
    }
    taps.counted += is_read || (counts_padding && index < size + window.padding.after) ? 1 : 0;
  }
  return taps;
}

}  // namespace

template <int Rank>
Tensors compute(PoolAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape, TaskContext* task) {
  Pooling pooling = start_pooling(attrs, inputs[0], task);
  pooling.divisor = attrs.divisor_override;
  pooling.activation = attrs.activation;
  for (int axis = 0; axis < Rank; ++axis) {
    int const dim = pooling.first_dim + axis;
    std::vector<Taps>& by_output = pooling.taps.emplace_back();
    for (std::int64_t output = 0; output < shape.dims[dim]; ++output) {
      by_output.push_back(
          list_window_taps(attrs.window(axis), output, inputs[0].size(dim), attrs.count_include_pad));
      if (attrs.counted_taps && (*attrs.counted_taps)[axis] > 0) {
        by_output.back().counted = (*attrs.counted_taps)[axis];
      }
    }
  }
  return run_pooling(pooling, inputs[0], shape, task);
}

template <int Rank>
Tensors compute(AdaptivePoolAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape,
                TaskContext* task) {
  Pooling pooling = start_pooling(attrs, inputs[0], task);
  for (int axis = 0; axis < Rank; ++axis) {
    int const dim = pooling.first_dim + axis;
    std::int64_t const n = pooling.plane[axis];
    std::int64_t const m = attrs.part ? attrs.part->output_size[axis] : shape.dims[dim];
    std::int64_t const first = attrs.part ? attrs.part->output_begin[axis] : 0;
    Range const held = pooling.held[axis];
    std::vector<Taps>& by_output = pooling.taps.emplace_back();
    for (std::int64_t output = first; output < first + shape.dims[dim]; ++output) {
      Range const window{output * n / m, ceil_div((output + 1) * n, m)};
      Range const read = intersect(window, held);
      by_output.push_back(
          {read.begin - held.begin, 1, std::max<std::int64_t>(read.size(), 0), window.size()});
    }
  }
  return run_pooling(pooling, inputs[0], shape, task);
}

template <int Rank>
Result<Tensor> compute(MaxUnpoolAttrs<Rank> const& attrs, Inputs inputs, TensorShape const& shape) {
  int const first_dim = get_first_spatial_dim(attrs.layout);
  Dims plane;
  for (int axis = 0; axis < Rank; ++axis) {
    plane.push_back(attrs.part ? attrs.part->output_size[axis] : shape.dims[first_dim + axis]);
  }
  std::int64_t const plane_size = get_num_elements(get_whole_box(plane));
  Tensor y = Tensor::filled(shape);
  for (std::size_t element = 0; element < inputs[0].values.size(); ++element) {
    double const index = inputs[1].values[element];
    SHARDWISE_TRY(check_index("index", index, plane_size));
    Dims const spatial = unravel(static_cast<std::int64_t>(index), plane);
    Dims at = unravel(static_cast<std::int64_t>(element), inputs[0].shape.dims);
    for (int axis = 0; axis < Rank; ++axis) {
      Window const window = attrs.window(axis);
      std::int64_t const start =
          window.start(at[first_dim + axis] + (attrs.part ? attrs.part->input_begin[axis] : 0));
      SHARDWISE_TRY(
          check_index("place in its window", static_cast<double>(spatial[axis] - start), window.extent()));
      at[first_dim + axis] = spatial[axis] - (attrs.part ? attrs.part->output_begin[axis] : 0);
    }
    if (is_inside(at, shape.dims)) {
      y[at] = inputs[0].values[element];
    }
  }
  return y;
}

#define SHARDWISE_INSTANTIATE_POOLS(Rank)                                                             \
  template Tensors compute(PoolAttrs<Rank> const&, Inputs, TensorShape const&, TaskContext*);         \
  template Tensors compute(AdaptivePoolAttrs<Rank> const&, Inputs, TensorShape const&, TaskContext*); \
  template Result<Tensor> compute(MaxUnpoolAttrs<Rank> const&, Inputs, TensorShape const&)

SHARDWISE_INSTANTIATE_POOLS(1);
SHARDWISE_INSTANTIATE_POOLS(2);
SHARDWISE_INSTANTIATE_POOLS(3);

}  // namespace shardwise::reference

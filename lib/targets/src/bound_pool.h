#pragma once

#include <shardwise/targets/lowering.h>

namespace shardwise::targets {

struct PoolAxis {
  Window window{};
  std::int64_t size = 1;
  std::int64_t outputs = 1;

  /// From the first window's first tap to the last window's last, in the input's positions.
  Range span() const { return window.reach({0, outputs}); }
};

/// A valid pool of any rank, together with its input.
struct BoundPool {
  PoolOp pool_type = PoolOp::MAX;
  Layout layout = Layout::CHANNELS_FIRST;
  DataType dtype = DataType::F32;
  DataType output_dtype = DataType::F32;
  std::int64_t batch = 1;
  std::int64_t channels = 1;
  InlineVector<PoolAxis, 3> axes{};
  bool count_include_pad = false;
  std::optional<std::int64_t> divisor_override{};
  std::optional<Activation> activation{};

  int rank() const { return axes.size(); }
  int dim_of(int axis) const { return get_first_spatial_dim(layout) + axis; }
  int channel_dim() const { return layout == Layout::CHANNELS_FIRST ? 1 : rank() + 1; }
  bool is_padded() const;
  /// One unpadded window covers the input.
  bool is_global() const;
  /// The taps of one window. A double, because the product can pass 63 bits.
  double taps() const;
  /// The output's type if the attributes name none.
  DataType default_output_dtype() const;
  TensorShape input_shape() const;
};

/// Validates the pool, and clears its attributes that have no effect on this input.
Result<BoundPool> bind_pool(AnyPoolAttrs const& pool, TensorShape const& input);

BoundPool without_idle_attributes(BoundPool pool);

Operator to_operator(BoundPool const& pool);
Operator to_operator(AnyPoolAttrs const& pool);

}  // namespace shardwise::targets

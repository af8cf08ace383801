#pragma once

#include <shardwise/kernels/pool.h>

namespace shardwise::bench {

/// compare.py declares the same fields.
struct SquarePool {
  std::int64_t batch, channels, size, is_max, kernel, stride, padding;

  Pool2DAttrs get_attrs(Layout layout) const {
    return {.pool_type = is_max != 0 ? PoolOp::MAX : PoolOp::AVG,
            .kernel = {kernel, kernel},
            .stride = {stride, stride},
            .padding = {{{padding, padding}, {padding, padding}}},
            .layout = layout};
  }

  TensorShape get_input(Layout layout, DataType dtype) const {
    return {layout == Layout::CHANNELS_LAST ? Dims{batch, size, size, channels}
                                            : Dims{batch, channels, size, size},
            dtype};
  }
};

inline constexpr std::array<SquarePool, 8> NETWORK_POOLS{{
    {32, 64, 112, 1, 3, 2, 1},   // ResNet
    {16, 128, 112, 1, 2, 2, 0},  // VGG
    {64, 64, 55, 1, 3, 2, 0},    // AlexNet
    {32, 288, 35, 0, 3, 1, 1},   // Inception
    {32, 128, 56, 0, 2, 2, 0},   // DenseNet
    {32, 256, 20, 1, 5, 1, 2},   // YOLO
    {16, 512, 19, 1, 13, 1, 6},  // YOLO
    {64, 2048, 7, 0, 7, 1, 0},   // ResNet
}};

}  // namespace shardwise::bench

#pragma once

#include <shardwise/op-attrs/printing.h>

namespace shardwise {

/// `[batch, channels, spatial...]` or `[batch, spatial..., channels]`.
enum class Layout : std::uint8_t { CHANNELS_FIRST, CHANNELS_LAST };

constexpr auto enum_names(Layout) {
  return make_names("channels_first", "channels_last");
}

constexpr int get_first_spatial_dim(Layout layout) {
  return layout == Layout::CHANNELS_FIRST ? 2 : 1;
}

constexpr int get_channels_dim(Layout layout, int spatial_rank) {
  return layout == Layout::CHANNELS_FIRST ? 1 : spatial_rank + 1;
}

}  // namespace shardwise

#pragma once

#include <shardwise/op-attrs/signature.h>

namespace shardwise {

// For operators whose operands have no meaning of their own.

inline constexpr std::array<Label, MAX_INPUTS> NUMBERED_INPUT_NAMES{"x0", "x1", "x2", "x3", "x4",  "x5",
                                                                    "x6", "x7", "x8", "x9", "x10", "x11"};
inline constexpr std::array<Label, MAX_OUTPUTS> NUMBERED_OUTPUT_NAMES{"y0", "y1", "y2", "y3"};

}  // namespace shardwise

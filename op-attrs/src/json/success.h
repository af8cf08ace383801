#pragma once

#include <shardwise/op-attrs/error.h>

namespace shardwise {

/// `Parsed<void>{}` first clears the room for an error, which takes longer than reading a number. A copy does
/// not.
inline Parsed<void> success() {
  static Parsed<void> const SUCCESS{};
  return SUCCESS;
}

}  // namespace shardwise

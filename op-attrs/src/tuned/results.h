#pragma once

#include <memory>

#include <shardwise/op-attrs/parallel_tensor_shape.h>

namespace shardwise::tuned {

/// Replaces the error in `result` by a new shape. `emplace` would first clear all of its storage.
inline ParallelTensorShape& start_shape(Result<ParallelTensorShape>& result) {
  struct Uncleared {
    operator ParallelTensorShape() const {
      ParallelTensorShape shape;
      return shape;
    }
  };
  return **std::construct_at(&result, tl::in_place, Uncleared{});
}

}  // namespace shardwise::tuned

#pragma once

#include <string_view>

#include "problem.h"

// The checks that every entry point makes before it writes anything.

namespace shardwise::kernels {

enum class Pass : std::uint8_t { FORWARD, BACKWARD };

KernelStatus check_has_kernels(DataType type);
KernelStatus check_has_gradient(DataType type);

/// Validates a shape whose sizes may be 0.
KernelResult<int64_t> count_piece_bytes(TensorShape const& shape);

/// Errors call the view `name`.
KernelStatus check_view(std::string_view name, ConstTensorView const& view, TensorShape const& wanted);

/// Against the shapes of a whole pool, or of a task's pieces.
KernelStatus check_views(Pooling const& attrs, TensorShape const& input, TensorShape const& output,
                         PoolViews const& views, Pass pass);

/// Infers the output's shape, then checks the views and the indices of an unpooling.
KernelResult<PoolProblem> check_call(Pooling const& attrs, PoolViews const& views, Pass pass);

inline TensorShape get_indices_shape(TensorShape const& indexed) {
  return {indexed.dims, DataType::I64};
}

}  // namespace shardwise::kernels

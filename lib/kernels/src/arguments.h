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

inline bool is_given(ConstTensorView const& view) {
  return view.shape.rank() > 0 || !view.bytes.empty();
}

/// Against the shapes of a whole pool, or of a task's pieces. An input that is not read may be left out.
KernelStatus check_views(Pooling const& attrs, PoolProblem const& problem, TensorShape const& input,
                         TensorShape const& output, PoolViews const& views, Pass pass, bool reads_input);

/// That each winner is one of its window's taps.
KernelStatus check_winners(PoolProblem const& problem, ConstTensorView const& winners);

/// Infers the output's shape, then checks the views.
KernelResult<PoolProblem> check_call_shapes(Pooling const& attrs, PoolViews const& views, Pass pass);

/// For host memory: also the indices of an unpooling, and saved winners.
KernelResult<PoolProblem> check_call(Pooling const& attrs, PoolViews const& views, Pass pass);

inline TensorShape get_indices_shape(TensorShape const& indexed) {
  return {indexed.dims, DataType::I64};
}

}  // namespace shardwise::kernels

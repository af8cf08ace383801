#pragma once

#include <string_view>

#include "problem.h"

// The checks that every entry point makes before it writes anything.

namespace shardwise::kernels {

/// Errors call the view `name`.
KernelStatus check_view(std::string_view name, ConstTensorView const& view, TensorShape const& wanted);

KernelStatus check_forward_views(TensorShape const& input_shape, TensorShape const& output_shape,
                                 ConstTensorView const& input, ConstTensorView const& output);

KernelStatus check_backward_views(TensorShape const& input_shape, TensorShape const& output_shape,
                                  ConstTensorView const& input, ConstTensorView const& output_grad,
                                  ConstTensorView const& input_grad);

/// Infers the output's shape, then checks the views.
KernelResult<PoolProblem> check_forward(AnyPoolAttrs const& attrs, ConstTensorView const& input,
                                        ConstTensorView const& output);

KernelResult<PoolProblem> check_backward(AnyPoolAttrs const& attrs, ConstTensorView const& input,
                                         ConstTensorView const& output_grad,
                                         ConstTensorView const& input_grad);

}  // namespace shardwise::kernels

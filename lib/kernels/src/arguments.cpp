#include "arguments.h"

#include <fmt/format.h>

#include <shardwise/op-attrs/infer.h>

namespace shardwise::kernels {
namespace {

std::uintptr_t get_address(ConstTensorView const& view) {
  return reinterpret_cast<std::uintptr_t>(view.bytes.data());
}

KernelStatus check_apart(std::string_view names, ConstTensorView const& a, ConstTensorView const& b) {
  if (get_address(a) < get_address(b) + b.bytes.size() && get_address(b) < get_address(a) + a.bytes.size()) {
    return failure(ErrorCode::INVALID_SHAPE, fmt::format("{} overlap in memory", names));
  }
  return {};
}

}  // namespace

KernelStatus check_view(std::string_view name, ConstTensorView const& view, TensorShape const& wanted) {
  if (view.shape != wanted) {
    return failure(ErrorCode::INVALID_SHAPE, fmt::format("{} is {}, but the pool needs {}", name,
                                                         to_string(view.shape), to_string(wanted)));
  }
  SHARDWISE_ASSIGN(int64_t const bytes, get_size_in_bytes(wanted));
  if (std::size_t const held = get_address(view) == 0 ? 0 : view.bytes.size();
      held != static_cast<std::size_t>(bytes)) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("{} holds {} bytes, but {} takes {}", name, held, to_string(wanted), bytes));
  }
  if (get_address(view) % size_of(wanted.dtype) != 0) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("{} is not aligned to {} bytes", name, size_of(wanted.dtype)));
  }
  return {};
}

KernelResult<TensorShape> get_pooled_shape(AnyPoolAttrs const& attrs, TensorShape const& input) {
  SHARDWISE_ASSIGN(TensorShape output,
                   std::visit([&](auto const& ranked) { return get_output_shape(ranked, input); }, attrs));
  return output;
}

KernelStatus check_forward_views(TensorShape const& input_shape, TensorShape const& output_shape,
                                 ConstTensorView const& input, ConstTensorView const& output) {
  SHARDWISE_TRY(check_view("input", input, input_shape));
  SHARDWISE_TRY(check_view("output", output, output_shape));
  return check_apart("input and output", input, output);
}

KernelStatus check_backward_views(TensorShape const& input_shape, TensorShape const& output_shape,
                                  ConstTensorView const& input, ConstTensorView const& output_grad,
                                  ConstTensorView const& input_grad) {
  if (!is_floating(input_shape.dtype)) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("an input of type {} has no gradient", to_string(input_shape.dtype)));
  }
  SHARDWISE_TRY(check_view("input", input, input_shape));
  SHARDWISE_TRY(check_view("output_grad", output_grad, output_shape));
  SHARDWISE_TRY(check_view("input_grad", input_grad, input_shape));
  SHARDWISE_TRY(check_apart("input and input_grad", input, input_grad));
  return check_apart("output_grad and input_grad", output_grad, input_grad);
}

KernelResult<PoolProblem> check_forward(AnyPoolAttrs const& attrs, ConstTensorView const& input,
                                        ConstTensorView const& output) {
  SHARDWISE_ASSIGN(TensorShape const pooled, get_pooled_shape(attrs, input.shape));
  SHARDWISE_TRY(check_forward_views(input.shape, pooled, input, output));
  return make_problem(attrs, input.shape, pooled);
}

KernelResult<PoolProblem> check_backward(AnyPoolAttrs const& attrs, ConstTensorView const& input,
                                         ConstTensorView const& output_grad,
                                         ConstTensorView const& input_grad) {
  SHARDWISE_ASSIGN(TensorShape const pooled, get_pooled_shape(attrs, input.shape));
  SHARDWISE_TRY(check_backward_views(input.shape, pooled, input, output_grad, input_grad));
  return make_problem(attrs, input.shape, pooled);
}

}  // namespace shardwise::kernels

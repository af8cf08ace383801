#include "arguments.h"

#include <fmt/format.h>

#include <shardwise/op-attrs/infer.h>

#include "unpooling.h"

namespace shardwise::kernels {
namespace {

using Bytes = std::span<std::byte const>;

std::uintptr_t get_address(Bytes bytes) {
  return reinterpret_cast<std::uintptr_t>(bytes.data());
}

bool overlap(Bytes a, Bytes b) {
  return std::max(get_address(a), get_address(b)) <
         std::min(get_address(a) + a.size(), get_address(b) + b.size());
}

/// Checks one call's views in turn, the operands before the results.
class ViewChecker {
 public:
  KernelStatus add_operand(std::string_view name, ConstTensorView const& view, TensorShape const& wanted) {
    seen_.at(count_++) = {name, view.bytes};
    return check_view(name, view, wanted);
  }

  KernelStatus add_result(std::string_view name, ConstTensorView const& view, TensorShape const& wanted) {
    SHARDWISE_TRY(add_operand(name, view, wanted));
    for (auto const& [other, bytes] : std::span{seen_}.first(count_ - 1)) {
      if (overlap(bytes, view.bytes)) {
        return failure(ErrorCode::INVALID_SHAPE, fmt::format("{} and {} overlap in memory", other, name));
      }
    }
    return {};
  }

 private:
  std::array<std::pair<std::string_view, Bytes>, 4> seen_;
  std::size_t count_ = 0;
};

KernelStatus check_given(std::string_view name, ConstTensorView const& view, bool is_wanted) {
  if (bool const is_given = view.shape.rank() > 0 || !view.bytes.empty(); is_given != is_wanted) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format(fmt::runtime(is_wanted ? "the pool needs a view of {}, in PoolViews"
                                                      : "the pool has no {}, but a view of them was given"),
                               name));
  }
  return {};
}

}  // namespace

KernelStatus check_has_kernels(DataType type) {
  if (!has_element_type(type)) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("there is no kernel for {}; cast to a wider type first", to_string(type)));
  }
  return {};
}

KernelStatus check_has_gradient(DataType type) {
  if (!is_floating(type)) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("an input of type {} has no gradient", to_string(type)));
  }
  return {};
}

KernelResult<int64_t> count_piece_bytes(TensorShape const& shape) {
  TensorShape filled = shape;
  std::replace(filled.dims.begin(), filled.dims.end(), 0, 1);
  SHARDWISE_ASSIGN(int64_t const bytes, get_size_in_bytes(filled));
  return filled == shape ? bytes : 0;
}

KernelStatus check_view(std::string_view name, ConstTensorView const& view, TensorShape const& wanted) {
  if (view.shape != wanted) {
    return failure(ErrorCode::INVALID_SHAPE, fmt::format("{} is {}, but the pool needs {}", name,
                                                         to_string(view.shape), to_string(wanted)));
  }
  SHARDWISE_ASSIGN(int64_t const bytes, count_piece_bytes(wanted));
  if (std::size_t const held = get_address(view.bytes) == 0 ? 0 : view.bytes.size();
      held != static_cast<std::size_t>(bytes)) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("{} holds {} bytes, but {} takes {}", name, held, to_string(wanted), bytes));
  }
  if (get_address(view.bytes) % size_of(wanted.dtype) != 0) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("{} is not aligned to {} bytes", name, size_of(wanted.dtype)));
  }
  return {};
}

KernelResult<TensorShape> get_pooled_shape(Pooling const& attrs, TensorShape const& input) {
  std::array const inputs{input, get_indices_shape(input)};
  std::span const given = std::span{inputs}.first(attrs.unpools() ? 2 : 1);
  SHARDWISE_ASSIGN(TensorShape output,
                   std::visit([&](auto const& ranked) { return get_output_shape(ranked, given); }, attrs));
  return output;
}

KernelStatus check_views(Pooling const& attrs, TensorShape const& input, TensorShape const& output,
                         PoolViews const& views, Pass pass) {
  SHARDWISE_TRY(check_has_kernels(input.dtype));
  SHARDWISE_TRY(check_has_kernels(output.dtype));
  if (pass == Pass::BACKWARD) {
    SHARDWISE_TRY(check_has_gradient(input.dtype));
  }
  ViewChecker checker;
  SHARDWISE_TRY(checker.add_operand("input", views.input, input));
  SHARDWISE_TRY(check_given("input_indices", views.input_indices, attrs.unpools()));
  if (attrs.unpools()) {
    SHARDWISE_TRY(checker.add_operand("input_indices", views.input_indices, get_indices_shape(input)));
  }
  if (pass == Pass::BACKWARD) {
    SHARDWISE_TRY(checker.add_operand("output_grad", views.output_grad, output));
    return checker.add_result("input_grad", views.input_grad, input);
  }
  SHARDWISE_TRY(checker.add_result("output", views.output, output));
  SHARDWISE_TRY(check_given("indices", views.indices, attrs.returns_indices()));
  return attrs.returns_indices() ? checker.add_result("indices", views.indices, get_indices_shape(output))
                                 : KernelStatus{};
}

KernelResult<PoolProblem> check_call(Pooling const& attrs, PoolViews const& views, Pass pass) {
  SHARDWISE_ASSIGN(TensorShape const pooled, get_pooled_shape(attrs, views.input.shape));
  SHARDWISE_TRY(check_views(attrs, views.input.shape, pooled, views, pass));
  PoolProblem const problem = make_problem(attrs, views.input.shape, pooled);
  if (problem.unpools) {
    SHARDWISE_TRY(check_indices(problem, views.input_indices.bytes.data()));
  }
  return problem;
}

}  // namespace shardwise::kernels

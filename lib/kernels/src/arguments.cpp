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
  std::array<std::pair<std::string_view, Bytes>, 5> seen_;
  std::size_t count_ = 0;
};

KernelStatus check_given(std::string_view name, ConstTensorView const& view, bool is_wanted) {
  if (is_given(view) != is_wanted) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format(fmt::runtime(is_wanted ? "the pool needs a view of {}, in PoolViews"
                                                      : "the pool has no {}, but a view of them was given"),
                               name));
  }
  return {};
}

KernelResult<TensorShape> shape_winners(PoolProblem const& problem, TensorShape const& output) {
  if (!problem.has_winners()) {
    return failure(ErrorCode::INVALID_ATTRS,
                   "only a floating-point max or min of up to 2^30 taps has winners");
  }
  return TensorShape{output.dims, problem.winner_type()};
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

KernelResult<TensorShape> get_winners_shape(Pooling const& attrs, TensorShape const& input) {
  SHARDWISE_ASSIGN(TensorShape const output, get_pooled_shape(attrs, input));
  return shape_winners(make_problem(attrs, input, output), output);
}

KernelStatus check_views(Pooling const& attrs, PoolProblem const& problem, TensorShape const& input,
                         TensorShape const& output, PoolViews const& views, Pass pass, bool reads_input) {
  SHARDWISE_TRY(check_has_kernels(input.dtype));
  SHARDWISE_TRY(check_has_kernels(output.dtype));
  if (pass == Pass::BACKWARD) {
    SHARDWISE_TRY(check_has_gradient(input.dtype));
  }
  ViewChecker checker;
  if (reads_input || is_given(views.input)) {
    SHARDWISE_TRY(check_given("input", views.input, true));
    SHARDWISE_TRY(checker.add_operand("input", views.input, input));
  }
  if (is_given(views.winners)) {
    SHARDWISE_ASSIGN(TensorShape const shape, shape_winners(problem, output));
    SHARDWISE_TRY(pass == Pass::FORWARD ? checker.add_result("winners", views.winners, shape)
                                        : checker.add_operand("winners", views.winners, shape));
  }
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

KernelStatus check_winners(PoolProblem const& problem, ConstTensorView const& winners) {
  auto const greatest = visit_winner_type(problem, [&]<typename Winner>(Winner) {
    using Bits = std::make_unsigned_t<Winner>;
    auto const* const numbers = reinterpret_cast<Bits const*>(winners.bytes.data());
    std::size_t const count = winners.bytes.size() / sizeof(Bits);
    Bits most = 0;
#pragma omp simd reduction(max : most)
    for (std::size_t i = 0; i < count; ++i) {
      most = numbers[i] > most ? numbers[i] : most;
    }
    return int64_t{most};
  });
  if (static_cast<double>(greatest) >= problem.count_taps()) {
    return failure(
        ErrorCode::INVALID_SHAPE,
        fmt::format("a winner is tap {} of a window of {}; winners must come from this pool's forward pass",
                    greatest, problem.count_taps()));
  }
  return {};
}

KernelResult<PoolProblem> check_call_shapes(Pooling const& attrs, PoolViews const& views, Pass pass) {
  TensorShape const& input =
      pass == Pass::FORWARD || is_given(views.input) ? views.input.shape : views.input_grad.shape;
  SHARDWISE_ASSIGN(TensorShape const pooled, get_pooled_shape(attrs, input));
  PoolProblem const problem = make_problem(attrs, input, pooled);
  bool const reads_input = pass == Pass::FORWARD || problem.gradient_reads_input(is_given(views.winners));
  SHARDWISE_TRY(check_views(attrs, problem, input, pooled, views, pass, reads_input));
  return problem;
}

KernelResult<PoolProblem> check_call(Pooling const& attrs, PoolViews const& views, Pass pass) {
  SHARDWISE_ASSIGN(PoolProblem const problem, check_call_shapes(attrs, views, pass));
  if (problem.unpools) {
    SHARDWISE_TRY(check_indices(problem, views.input_indices.bytes.data()));
  }
  if (pass == Pass::BACKWARD && is_given(views.winners)) {
    SHARDWISE_TRY(check_winners(problem, views.winners));
  }
  return problem;
}

}  // namespace shardwise::kernels

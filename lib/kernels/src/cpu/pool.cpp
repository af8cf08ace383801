#include <shardwise/kernels/pool.h>

#include "activations.h"
#include "arguments.h"
#include "backend.h"
#include "cpu/paths.h"
#include "cpu/threads.h"

namespace shardwise::kernels {
namespace {

/// They take windows that slide, and expect no axis to count more taps than its kernel has.
bool has_tuned_paths(PoolProblem const& problem) {
  return problem.op != PoolOp::LP &&
         std::equal(problem.axes.begin(), problem.axes.end(), problem.places.begin(),
                    [](PoolAxis const& axis, AxisPlace const& place) {
                      return !place.is_adaptive && place.spanned_divisor <= axis.window.kernel;
                    });
}

KernelStatus pool_without_activation(PoolProblem const& problem, void const* input, void* output,
                                     CpuOptions const& options) {
  std::optional<KernelStatus> const tuned =
      has_tuned_paths(problem) ? try_tuned_forward(problem, input, output, options) : std::nullopt;
  return tuned ? *tuned : run_generic_forward(problem, input, output, options.threads);
}

std::optional<KernelStatus> try_tuned_backward(PoolProblem const& problem, void const* input,
                                               void const* output_grad, void* input_grad,
                                               CpuOptions const& options) {
  if (!has_tuned_paths(problem)) {
    return std::nullopt;
  }
  if (!problem.picks_extreme()) {
    return try_tuned_sum_backward(problem, output_grad, input_grad, options);
  }
  std::optional<KernelStatus> const status =
      try_small_window_backward(problem, input, output_grad, input_grad, options);
  return status ? status : try_tuned_extreme_backward(problem, input, output_grad, input_grad, options);
}

Operands get_operands(PoolViews const& views) {
  return {views.input.bytes.data(),       views.input_indices.bytes.data(),
          views.output.bytes.data(),      views.indices.bytes.empty() ? nullptr : views.indices.bytes.data(),
          views.output_grad.bytes.data(), views.input_grad.bytes.data()};
}

/// Calls `work` with each run of offsets that the output's elements have.
KernelStatus for_each_output_run(PoolProblem const& problem, int threads,
                                 std::function<void(Range)> const& work) {
  Position const sizes = problem.output_sizes();
  if (sizes == problem.stored_output_sizes) {
    return run_in_parallel(threads, problem.output_count(), work);
  }
  int64_t const row = sizes[WIDTH] * problem.channels;
  return run_in_parallel(threads, problem.output_count() / row, [&](Range rows) {
    for (int64_t index = rows.begin; index < rows.end; ++index) {
      int64_t const offset = problem.output_offset(problem.get_site(index * row, sizes));
      work({offset, offset + row});
    }
  });
}

template <typename T>
void activate_run(Activation const& activation, T* values, Range run) {
  if (!is_clamp(activation)) {
    for (int64_t i = run.begin; i < run.end; ++i) {
      values[i] = activate(activation, values[i]);
    }
    return;
  }
  T const low = convert_bound<T>(get_clamp_bounds(activation).lowest);
  T const high = convert_bound<T>(get_clamp_bounds(activation).highest);
#pragma omp simd
  for (int64_t i = run.begin; i < run.end; ++i) {
    values[i] = clamp_to(values[i], low, high);
  }
}

/// Turns `pooled` into the gradient before the activation.
template <typename T>
void differentiate_run(Activation const& activation, T const* gradients, T* pooled, Range run) {
  if (is_clamp(activation)) {
    Interval const bounds = get_clamp_bounds(activation);
    for (int64_t i = run.begin; i < run.end; ++i) {
      std::array const choices{gradients[i], T{}};
      pooled[i] = choices[is_clamped(bounds, pooled[i]) ? 1 : 0];
    }
    return;
  }
  for (int64_t i = run.begin; i < run.end; ++i) {
    pooled[i] = narrow<T>(get_gradient_before(activation, pooled[i], gradients[i]));
  }
}

}  // namespace

KernelStatus CpuBackend::forward(PoolProblem const& problem, Operands const& operands) const {
  SHARDWISE_ASSIGN(CpuOptions const options, choose_threads(options_, problem));
  void const* const input = operands.input;
  void* const output = operands.output;
  if (problem.unpools) {
    return run_unpool_forward(problem, input, operands.input_indices, output, options.threads);
  }
  if (operands.indices != nullptr) {
    SHARDWISE_TRY(find_indices(problem, input, operands.indices, options.threads));
  }
  SHARDWISE_TRY(pool_without_activation(problem, input, output, options));
  if (!problem.activation) {
    return {};
  }
  return for_each_output_run(problem, options.threads, [&](Range run) {
    visit_type(problem.output_type,
               [&]<typename T>(T) { activate_run(*problem.activation, static_cast<T*>(output), run); });
  });
}

KernelStatus CpuBackend::backward(PoolProblem const& problem, Operands const& operands) const {
  SHARDWISE_ASSIGN(CpuOptions const options, choose_threads(options_, problem));
  void const* const input = operands.input;
  void const* output_grad = operands.output_grad;
  void* const input_grad = operands.input_grad;
  if (problem.unpools) {
    return run_unpool_backward(problem, operands.input_indices, output_grad, input_grad, options.threads);
  }
  Tensor before_activation;
  if (problem.activation) {
    SHARDWISE_ASSIGN(before_activation, Tensor::allocate({{problem.output_extent()}, problem.output_type}));
    void* const pooled = before_activation.view().bytes.data();
    SHARDWISE_TRY(pool_without_activation(problem, input, pooled, options));
    SHARDWISE_TRY(for_each_output_run(problem, options.threads, [&](Range run) {
      visit_floating(problem.output_type, [&]<typename T>(T) {
        differentiate_run(*problem.activation, static_cast<T const*>(output_grad), static_cast<T*>(pooled),
                          run);
      });
    }));
    output_grad = pooled;
  }
  std::optional<KernelStatus> const tuned =
      try_tuned_backward(problem, input, output_grad, input_grad, options);
  return tuned ? *tuned : run_generic_backward(problem, input, output_grad, input_grad, options.threads);
}

KernelResult<Partials> CpuBackend::make_partials(PoolProblem const& problem) const {
  SHARDWISE_ASSIGN(CpuOptions const options, choose_threads(options_, problem));
  return Partials::allocate(problem, options.threads);
}

KernelStatus pool_forward(Pooling const& attrs, PoolViews const& views, CpuOptions const& options) {
  SHARDWISE_ASSIGN(PoolProblem const problem, check_call(attrs, views, Pass::FORWARD));
  return CpuBackend{options}.forward(problem, get_operands(views));
}

KernelStatus pool_backward(Pooling const& attrs, PoolViews const& views, CpuOptions const& options) {
  SHARDWISE_ASSIGN(PoolProblem const problem, check_call(attrs, views, Pass::BACKWARD));
  return CpuBackend{options}.backward(problem, get_operands(views));
}

}  // namespace shardwise::kernels

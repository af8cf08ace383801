#include <shardwise/kernels/pool.h>

#include "activations.h"
#include "arguments.h"
#include "reductions.h"

namespace shardwise::kernels {
namespace {

/// Calls `visit` with the offset of each input element in the window of `output`, in row-major order.
template <typename Visit>
void for_each_tap(PoolProblem const& problem, Site const& output, Visit const& visit) {
  auto const for_each_on = [&](int axis, auto const& visit_position) {
    Window const& window = problem.axes[axis].window;
    int64_t const index = output.position[axis];
    Range const taps = get_taps_within(window, index, {0, problem.axes[axis].input_size});
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      visit_position(window.start(index) + tap * window.dilation);
    }
  };
  for_each_on(DEPTH, [&](int64_t d) {
    for_each_on(HEIGHT, [&](int64_t h) {
      for_each_on(WIDTH, [&](int64_t w) {
        visit(problem.input_offset({output.plane, {d, h, w}, output.channel}));
      });
    });
  });
}

/// `Input` stands for all integer or all floating-point types.
template <typename Output, typename Input>
Output pool_window(PoolProblem const& problem, ConstTensorView const& input, Site const& output) {
  return visit_reduction<Input>(problem.op, [&](auto const& reduction) {
    auto value = reduction.identity();
    for_each_tap(problem, output, [&](int64_t tap) {
      value = reduction.combine(value, read_as<Input>(problem.input_type, input.bytes.data(), tap));
    });
    return finish_window<Output>(problem.op, get_divisor(problem, output.position), value);
  });
}

/// The gradient of the window at `output`, before the activation.
double get_window_gradient(PoolProblem const& problem, ConstTensorView const& input, Site const& output,
                           double gradient) {
  if (!problem.activation) {
    return gradient;
  }
  return visit_floating(problem.output_type, [&]<typename Output>(Output) -> double {
    Output const pooled = pool_window<Output, double>(problem, input, output);
    return narrow<Output>(get_gradient_before(*problem.activation, pooled, gradient));
  });
}

}  // namespace

KernelStatus reference_pool_forward(AnyPoolAttrs const& attrs, ConstTensorView const& input,
                                    TensorView const& output) {
  SHARDWISE_ASSIGN(PoolProblem const problem, check_forward(attrs, input, output));
  visit_type(problem.output_type, [&]<typename Output>(Output) {
    auto* const results = reinterpret_cast<Output*>(output.bytes.data());
    for (int64_t offset = 0; offset < problem.output_count(); ++offset) {
      Site const site = problem.get_site(offset, problem.output_sizes());
      Output const pooled = is_integer(problem.input_type)
                                ? pool_window<Output, int64_t>(problem, input, site)
                                : pool_window<Output, double>(problem, input, site);
      results[offset] = problem.activation ? activate(*problem.activation, pooled) : pooled;
    }
  });
  return {};
}

KernelStatus reference_pool_backward(AnyPoolAttrs const& attrs, ConstTensorView const& input,
                                     ConstTensorView const& output_grad, TensorView const& input_grad) {
  SHARDWISE_ASSIGN(PoolProblem const problem, check_backward(attrs, input, output_grad, input_grad));
  SHARDWISE_ASSIGN(Tensor storage, Tensor::allocate({input.shape.dims, DataType::F64}));
  auto* const sums = reinterpret_cast<double*>(storage.view().bytes.data());
  std::fill_n(sums, problem.input_count(), 0.0);

  for (int64_t offset = 0; offset < problem.output_count(); ++offset) {
    Site const site = problem.get_site(offset, problem.output_sizes());
    double const gradient = get_window_gradient(problem, input, site, get_element(output_grad, offset));
    if (problem.picks_extreme()) {
      int64_t winner = -1;
      for_each_tap(problem, site, [&](int64_t tap) {
        if (winner < 0 || beats(problem.op, get_element(input, tap), get_element(input, winner))) {
          winner = tap;
        }
      });
      sums[winner] += gradient;
    } else {
      double const share = gradient / problem.get_divisor<double>(site.position);
      for_each_tap(problem, site, [&](int64_t tap) { sums[tap] += share; });
    }
  }

  for (int64_t offset = 0; offset < problem.input_count(); ++offset) {
    set_element(input_grad, offset, sums[offset]);
  }
  return {};
}

}  // namespace shardwise::kernels

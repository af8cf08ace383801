#pragma once

#include <shardwise/op-attrs/window.h>

// The part of the window arithmetic that runs in every query, inline so that it costs no call.

namespace shardwise {

/// Names what is wrong with a window that `count_windows` found out of bounds.
[[gnu::cold, gnu::pure]] ShapeError diagnose_window(Window window, std::int64_t input_size,
                                                    Label const& name);

[[gnu::pure]] Result<std::int64_t> count_transposed_outputs(Window window, std::int64_t input_size,
                                                            Label const& name);

[[gnu::always_inline]] inline Result<std::int64_t> count_windows(Window const& window,
                                                                 std::int64_t input_size, Label const& name) {
  if (window.transposed) {
    return count_transposed_outputs(window, input_size, name);
  }
  // The bound is a power of two, so one comparison of the combined bits checks every value from both sides.
  auto const bits = [](std::int64_t value) { return static_cast<std::uint64_t>(value); };
  std::int64_t reach = 0;
  bool const overflows =
      window.kernel < 1 || __builtin_mul_overflow(window.dilation, window.kernel - 1, &reach);
  std::uint64_t const combined = (bits(input_size) - 1) | (bits(window.stride) - 1) |
                                 (bits(window.dilation) - 1) | bits(reach) | bits(window.padding.before) |
                                 bits(window.padding.after);
  if (overflows || combined >= bits(MAX_WINDOW_SPAN)) [[unlikely]] {
    return tl::unexpected{diagnose_window(window, input_size, name)};
  }
  std::int64_t const padded = input_size + window.padding.before + window.padding.after;
  std::int64_t const room = padded - (reach + 1) + (window.ceil_mode ? window.stride - 1 : 0);
  if (room < 0) {
    return refuse(Problem::NO_WINDOW_FITS, name, input_size, padded, reach + 1);
  }
  std::int64_t const last = window.stride == 1 ? room : room / window.stride;
  return window.ceil_mode && window.start(last) >= input_size ? last : last + 1;
}

/// Whether a dilated window can step over the whole input.
constexpr bool can_step_over(Window const& window, std::int64_t input_size) {
  return window.dilation > input_size && window.kernel > 1;
}

[[gnu::cold, gnu::pure]] bool some_window_steps_over(Window window, std::int64_t input_size,
                                                     std::int64_t output_size);

[[gnu::always_inline]] inline bool any_window_is_empty(Window const& window, std::int64_t input_size,
                                                       std::int64_t output_size) {
  return window.extent() <= window.padding.before || window.start(output_size - 1) >= input_size ||
         (can_step_over(window, input_size) && some_window_steps_over(window, input_size, output_size));
}

}  // namespace shardwise

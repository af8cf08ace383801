#include <shardwise/op-attrs/window.h>

#include <limits>
#include <utility>

#include "window_inline.h"

namespace shardwise {
namespace {

constexpr std::int64_t floor_mod(std::int64_t value, std::int64_t modulus) {
  return (value % modulus + modulus) % modulus;
}

constexpr std::int64_t floor_div(std::int64_t value, std::int64_t divisor) {
  return (value - floor_mod(value, divisor)) / divisor;
}

/// The least of `(first + i * step) mod modulus` for `i` below `count`, in logarithmic time.
std::int64_t least_residue(std::int64_t first, std::int64_t step, std::int64_t count, std::int64_t modulus) {
  std::int64_t least = modulus;
  while (count > 0) {
    first = floor_mod(first, modulus);
    step = floor_mod(step, modulus);
    if (2 * step > modulus) {
      // Read backwards, the same residues rise by less than half the modulus.
      first = (first + step * (count - 1)) % modulus;
      step = modulus - step;
    }
    // A rising sequence is least at its start or just after a wrap, and the values just after the wraps
    // are again such a sequence, modulo the step.
    least = std::min(least, first);
    count = (first + step * (count - 1)) / modulus;
    first -= modulus;
    modulus = std::exchange(step, -modulus);
  }
  return least;
}

/// The lowest position, 0 or above, that a tap of these windows lands on.
std::int64_t first_tap_from_zero(Window window, std::int64_t start, std::int64_t count) {
  window.padding.before = -start;
  std::int64_t const ending_before = window.count_starting_before(1 - window.extent(), count);
  std::int64_t const starting_before = window.count_starting_before(0, count);
  std::int64_t first = starting_before < count ? start + starting_before * window.stride
                                               : std::numeric_limits<std::int64_t>::max();
  if (ending_before < starting_before) {
    first = std::min(first, least_residue(start + ending_before * window.stride, window.stride,
                                          starting_before - ending_before, window.dilation));
  }
  return first;
}

}  // namespace

std::string to_string(Padding padding) {
  return fmt::format("[{},{}]", padding.before, padding.after);
}

ShapeError diagnose_window(Window window, std::int64_t input_size, Label const& name) {
  struct Bound {
    Label attribute;
    std::int64_t value;
    std::int64_t minimum;
  };
  for (Bound const& bound :
       {Bound{"kernel", window.kernel, 1}, Bound{"stride", window.stride, 1},
        Bound{"dilation", window.dilation, 1}, Bound{"padding", window.padding.before, 0},
        Bound{"padding", window.padding.after, 0}}) {
    if (bound.value < bound.minimum) {
      return refuse_at({name}, Problem::ATTRIBUTE_TOO_SMALL, bound.attribute, bound.value, bound.minimum)
          .value();
    }
  }
  if (input_size < 1) {
    return refuse_at({name}, Problem::SIZE_TOO_SMALL, {}, input_size, 1).value();
  }
  return refuse(Problem::OVER_LIMIT, "a windowed axis", MAX_WINDOW_SPAN).value();
}

Result<std::int64_t> count_transposed_outputs(Window window, std::int64_t input_size, Label const& name) {
  // Negative padding is allowed here: it adds outputs that no input reaches.
  Window const unpadded{.kernel = window.kernel, .stride = window.stride, .dilation = window.dilation};
  SHARDWISE_TRY(count_windows(unpadded, MAX_WINDOW_SPAN, name));
  auto const is_bounded = [](std::int64_t value) {
    return value > -MAX_WINDOW_SPAN && value < MAX_WINDOW_SPAN;
  };
  if (input_size < 1 || input_size > MAX_WINDOW_SPAN / window.stride || !is_bounded(window.padding.before) ||
      !is_bounded(window.padding.after)) {
    return tl::unexpected{diagnose_window(unpadded, input_size, name)};
  }
  std::int64_t const uncropped = unpadded.start(input_size - 1) + window.extent();
  std::int64_t const size = uncropped - window.padding.before - window.padding.after;
  if (size < 1) {
    return refuse_at({name}, Problem::ATTRIBUTE_TOO_BIG, "the total padding", uncropped - size,
                     uncropped - 1);
  }
  return size;
}

Result<std::int64_t> get_output_size(Window const& window, std::int64_t input_size, Label const& name) {
  return count_windows(window, input_size, name);
}

bool some_window_steps_over(Window window, std::int64_t input_size, std::int64_t output_size) {
  // A window that starts in the padding has its first real tap at its start modulo the dilation. The
  // greatest such residue is the least one of the mirrored sequence.
  std::int64_t const count = window.count_starting_before(0, output_size);
  return count > 0 &&
         window.dilation - 1 -
                 least_residue(-1 - window.start(count - 1), window.stride, count, window.dilation) >=
             input_size;
}

bool has_empty_window(Window const& window, std::int64_t input_size, std::int64_t output_size) {
  return any_window_is_empty(window, input_size, output_size);
}

Range get_needed_range(Window const& window, std::int64_t input_size, Range outputs) {
  if (window.transposed) {
    std::int64_t const first =
        -floor_div(window.extent() - 1 - outputs.begin - window.padding.before, window.stride);
    std::int64_t const last = floor_div(outputs.end - 1 + window.padding.before, window.stride);
    std::int64_t const begin = std::clamp<std::int64_t>(first, 0, input_size - 1);
    return {begin, std::clamp(last + 1, begin + 1, input_size)};
  }
  std::int64_t const begin = first_tap_from_zero(window, window.start(outputs.begin), outputs.size());
  if (begin >= input_size) {
    return {};
  }
  std::int64_t const mirrored_start = input_size - window.start(outputs.end - 1) - window.extent();
  return {begin, input_size - first_tap_from_zero(window, mirrored_start, outputs.size())};
}

Window get_local_window(Window const& window, std::int64_t input_size, Range outputs, Range reads) {
  Window local = window;
  if (reads == Range{0, input_size} && count_windows(window, input_size, {}) == outputs.size()) {
    return local;
  }
  if (window.transposed) {
    local.padding = {outputs.begin - window.start(reads.begin),
                     window.start(reads.end - 1) + window.extent() - outputs.end};
    return local;
  }
  // Ceil mode's overhang stays overhang: as padding, an average might count it.
  std::int64_t const windows_end = window.reach(outputs).end;
  std::int64_t const padded_end = input_size + window.padding.after;
  local.padding = {reads.begin - window.start(outputs.begin), std::min(windows_end, padded_end) - reads.end};
  local.ceil_mode = windows_end > padded_end;
  return local;
}

Result<Padding> get_same_padding(Window window, std::int64_t input_size, SamePadding side) {
  window = {.kernel = window.kernel, .stride = window.stride, .dilation = window.dilation};
  SHARDWISE_TRY(count_windows(window, MAX_WINDOW_SPAN, {}));
  if (input_size < 1 || input_size > MAX_WINDOW_SPAN) {
    return tl::unexpected{diagnose_window(window, input_size, {})};
  }
  std::int64_t const last_start = window.start(ceil_div(input_size, window.stride) - 1);
  std::int64_t const total = std::max<std::int64_t>(0, last_start + window.extent() - input_size);
  std::int64_t const half = total / 2;
  return side == SamePadding::UPPER ? Padding{half, total - half} : Padding{total - half, half};
}

}  // namespace shardwise

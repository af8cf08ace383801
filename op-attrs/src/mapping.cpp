#include <shardwise/op-attrs/mapping.h>

namespace shardwise {
namespace {

SourcePosition divide(std::int64_t numerator, std::int64_t denominator) {
  // No numerator is as low as minus the denominator.
  std::int64_t const index = numerator < 0 ? -1 : numerator / denominator;
  return {index, static_cast<double>(numerator - index * denominator) / static_cast<double>(denominator)};
}

}  // namespace

SourcePosition get_source_position(Mapping mapping, std::int64_t input_size, std::int64_t output_size,
                                   std::int64_t output) {
  if (mapping == Mapping::NEAREST) {
    return {output * input_size / output_size};
  }
  if (mapping == Mapping::NEAREST_EXACT) {
    return {(2 * output + 1) * input_size / (2 * output_size)};
  }
  if (mapping == Mapping::LINEAR_CORNERS || mapping == Mapping::CUBIC_CORNERS) {
    return divide(output * (input_size - 1), std::max<std::int64_t>(output_size - 1, 1));
  }
  return divide((2 * output + 1) * input_size - output_size, 2 * output_size);
}

Range get_mapped_range(Mapping mapping, std::int64_t input_size, std::int64_t output_size, Range outputs,
                       std::int64_t shift) {
  std::int64_t const end = input_size - 1;
  auto const clamped = [&](std::int64_t first, std::int64_t last) {
    return Range{std::clamp<std::int64_t>(first, 0, end), std::clamp<std::int64_t>(last, 0, end) + 1};
  };
  auto const source = [&](std::int64_t output) {
    return get_source_position(mapping, input_size, output_size, output);
  };
  std::int64_t const first = outputs.begin - shift;
  std::int64_t const last = outputs.end - 1 - shift;
  switch (mapping) {
    case Mapping::ADAPTIVE:
      return {outputs.begin * input_size / output_size, ceil_div(outputs.end * input_size, output_size)};
    case Mapping::NEAREST:
    case Mapping::NEAREST_EXACT:
    case Mapping::LINEAR:
    case Mapping::LINEAR_CORNERS: {
      SourcePosition const highest = source(last);
      return clamped(source(first).index, highest.index + (highest.fraction > 0 ? 1 : 0));
    }
    case Mapping::CUBIC:
    case Mapping::CUBIC_CORNERS:
      return clamped(source(first).index - 1, source(last).index + 2);
    case Mapping::REFLECT:
      return clamped(last > end ? std::min(first, end - (last - end)) : first, std::max(last, -first));
    case Mapping::EDGE:
      return clamped(first, last);
    case Mapping::WRAP:
      return {first, last + 1};
    case Mapping::SLIDING:
      break;
  }
  return {};
}

}  // namespace shardwise

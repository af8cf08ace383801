#pragma once

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// `REFLECT` pads less than the size, and `WRAP` at most the size. With all but `CONSTANT`, negative padding
/// crops the padded result.
enum class PadMode : std::uint8_t { CONSTANT, REFLECT, EDGE, WRAP };

constexpr auto enum_names(PadMode) {
  return make_names("constant", "reflect", "edge", "wrap");
}

struct PadAttrs {
  static constexpr Label TYPE = "pad";

  InlineVector<Padding, MAX_RANK> padding{};  ///< For every dimension.
  double value = 0;
  PadMode mode = PadMode::CONSTANT;

  auto operator<=>(PadAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("padding", &PadAttrs::padding), defaulted("value", &PadAttrs::value),
                      defaulted("mode", &PadAttrs::mode)};
  }
};

Status describe(PadAttrs const& attrs, InputShapes inputs, Signature& signature);
PadAttrs get_local_operator(PadAttrs const& attrs, InputShapes whole, TaskPieces const& task);

/// Moves each element `shift` places on, around the end. A task reads its output in order, and shifts by 0.
struct RollAttrs {
  static constexpr Label TYPE = "roll";

  std::int64_t dim = 0;
  std::int64_t shift = 0;

  auto operator<=>(RollAttrs const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dim", &RollAttrs::dim), required("shift", &RollAttrs::shift)};
  }
};

Status describe(RollAttrs const& attrs, InputShapes inputs, Signature& signature);
RollAttrs get_local_operator(RollAttrs const& attrs, InputShapes whole, TaskPieces const& task);

}  // namespace shardwise

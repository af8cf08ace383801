#pragma once

#include <variant>

#include <shardwise/op-attrs/attrs.h>

namespace shardwise {

/// `LP` is the `p`-th root of the sum of `|x|` to the power `p`.
enum class PoolOp : std::uint8_t { MAX, MIN, AVG, SUM, LP };

constexpr auto enum_names(PoolOp) {
  return make_names("max", "min", "avg", "sum", "lp");
}

/// The output's type without an `output_dtype`: sums of narrow integers widen.
constexpr DataType get_default_output_dtype(PoolOp pool_type, DataType input) {
  return pool_type == PoolOp::SUM && is_integer(input) && size_of(input) < 4 ? DataType::I32 : input;
}

/// Pooling over `Rank` spatial axes. docs/pooling.md defines what it computes.
template <int Rank>
struct PoolAttrs {
  static_assert(Rank >= 1 && Rank <= 3);
  static constexpr Label TYPE = std::array<Label, 3>{"pool_1d", "pool_2d", "pool_3d"}[Rank - 1];

  PoolOp pool_type = PoolOp::MAX;
  PerAxis<Rank> kernel{};
  PerAxis<Rank> stride{};  ///< Has no default, because frameworks disagree on it.
  Paddings<Rank> padding{};
  PerAxis<Rank> dilation = 1;
  bool ceil_mode = false;
  bool count_include_pad = false;
  std::optional<std::int64_t> divisor_override{};
  Layout layout = Layout::CHANNELS_FIRST;
  std::optional<Activation> activation{};
  std::optional<DataType> output_dtype{};
  std::optional<double> p{};  ///< Of an Lp pool; 2 by default.
  /// A max or a min also gives the first winner's i64 position in the whole spatial plane, in row-major
  /// order.
  bool return_indices = false;
  /// Set in a task that returns indices of a plane which it holds only in part.
  std::optional<Part<PerAxis<Rank>>> part{};
  /// Set in a task that averages part of a window, where no one `divisor_override` serves: on an axis with a
  /// positive number, the divisor counts that many taps.
  std::optional<PerAxis<Rank>> counted_taps{};

  constexpr Window window(int axis) const {
    return {kernel[axis], stride[axis], dilation[axis], padding[axis], ceil_mode};
  }

  auto operator<=>(PoolAttrs const&) const = default;
  static constexpr auto fields() {
    using A = PoolAttrs;
    return std::tuple{required("pool_type", &A::pool_type),
                      required("kernel", &A::kernel),
                      required("stride", &A::stride),
                      defaulted("padding", &A::padding),
                      defaulted("dilation", &A::dilation),
                      defaulted("ceil_mode", &A::ceil_mode),
                      defaulted("count_include_pad", &A::count_include_pad),
                      defaulted("divisor_override", &A::divisor_override),
                      defaulted("layout", &A::layout),
                      defaulted("activation", &A::activation),
                      defaulted("output_dtype", &A::output_dtype),
                      defaulted("p", &A::p),
                      defaulted("return_indices", &A::return_indices),
                      defaulted("part", &A::part),
                      defaulted("counted_taps", &A::counted_taps)};
  }
};

using Pool1DAttrs = PoolAttrs<1>;
using Pool2DAttrs = PoolAttrs<2>;
using Pool3DAttrs = PoolAttrs<3>;
using AnyPoolAttrs = std::variant<Pool1DAttrs, Pool2DAttrs, Pool3DAttrs>;

template <>
inline constexpr bool IS_PRINTABLE<AnyPoolAttrs> = true;

std::string to_string(AnyPoolAttrs const& pool);

template <int Rank>
Status describe(PoolAttrs<Rank> const& attrs, InputShapes inputs, Signature& signature);

/// Has the padding, and the ceil mode, that the task's piece needs. Where one window spans the pieces, it has
/// the taps that lie in the piece, and an average has the whole's divisor. A max or a min then exchanges each
/// output's winner, and any other pool that is not linear the sum under its root, division or activation.
template <int Rank>
PoolAttrs<Rank> get_local_operator(PoolAttrs<Rank> const& attrs, InputShapes whole, TaskPieces const& task);

/// `attrs` with the padding that gives `ceil(size / stride)` outputs on each axis.
template <int Rank>
Result<PoolAttrs<Rank>> with_same_padding(PoolAttrs<Rank> attrs, TensorShape const& input,
                                          SamePadding side = SamePadding::UPPER);

/// `attrs` with only the windows that lie wholly inside the input.
template <int Rank>
constexpr PoolAttrs<Rank> with_valid_padding(PoolAttrs<Rank> attrs) {
  attrs.padding = {};
  attrs.ceil_mode = false;
  return attrs;
}

/// One window over all of each spatial axis.
template <int Rank>
Result<PoolAttrs<Rank>> make_global_pool_attrs(TensorShape const& input, PoolOp pool_type,
                                               Layout layout = Layout::CHANNELS_FIRST);

/// The ordinary pool whose windows equal those of PyTorch's adaptive pool, or an error if there is none.
template <int Rank>
Result<PoolAttrs<Rank>> make_adaptive_pool_attrs(TensorShape const& input, PerAxis<Rank> const& output_sizes,
                                                 PoolOp pool_type, Layout layout = Layout::CHANNELS_FIRST);

Result<Pool2DAttrs> make_adaptive_pool2d_attrs(TensorShape const& input, std::int64_t output_height,
                                               std::int64_t output_width, PoolOp pool_type,
                                               std::optional<Activation> const& activation = std::nullopt,
                                               Layout layout = Layout::CHANNELS_FIRST);

}  // namespace shardwise

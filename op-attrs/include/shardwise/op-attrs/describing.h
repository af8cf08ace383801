#pragma once

#include <shardwise/op-attrs/activation.h>
#include <shardwise/op-attrs/signature.h>

// Checks and shorthands for writing an operator's `describe`.

namespace shardwise {

/// Names for the factors of operators whose dimensions have no meaning of their own.
inline constexpr std::array<Label, MAX_RANK> DIM_NAMES{"d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7"};

inline constexpr std::array<Label, 4> SPATIAL_NAMES{"length", "depth", "height", "width"};

/// The name of spatial axis `axis` out of `rank`.
constexpr Label const& get_spatial_name(int rank, int axis) {
  return rank > 3 ? DIM_NAMES[2 + axis]
                  : SPATIAL_NAMES[static_cast<std::size_t>(rank == 1 ? 0 : 4 - rank + axis)];
}

/// Comes first, so that later checks never blame an input that is missing.
inline Status require_inputs(InputShapes inputs, int data_inputs, int weights = 0) {
  if (inputs.size() < data_inputs) {
    return refuse(Problem::INPUT_COUNT, {}, inputs.size(), data_inputs + weights, data_inputs);
  }
  return {};
}

inline Status require_rank(InputShape input, Label const& name, int rank) {
  if (input.rank() != rank) {
    return refuse_at({name, input.index()}, Problem::WRONG_RANK, {}, input.rank(), rank);
  }
  return {};
}

inline Status require_rank_at_least(InputShape input, Label const& name, int rank) {
  if (input.rank() < rank) {
    return refuse_at({name, input.index()}, Problem::RANK_TOO_LOW, {}, input.rank(), rank);
  }
  return {};
}

inline Status require_floating(InputShape input, Label const& name) {
  if (!is_floating(input.dtype())) {
    return refuse_at({name, input.index()}, Problem::UNSUITABLE_TYPE, "a floating-point type", input.dtype());
  }
  return {};
}

inline Status require_integer(InputShape input, Label const& name) {
  if (!is_integer(input.dtype())) {
    return refuse_at({name, input.index()}, Problem::UNSUITABLE_TYPE, "an integer type", input.dtype());
  }
  return {};
}

inline Status require_numeric(InputShape input, Label const& name) {
  if (input.dtype() == DataType::BOOL) {
    return refuse_at({name, input.index()}, Problem::UNSUITABLE_TYPE, "a numeric type", input.dtype());
  }
  return {};
}

inline Status require_bool(InputShape input, Label const& name) {
  if (input.dtype() != DataType::BOOL) {
    return refuse_at({name, input.index()}, Problem::WRONG_TYPE, {}, input.dtype(), DataType::BOOL);
  }
  return {};
}

template <typename T>
Status require_one_for_each_dim(Label const& attribute, InlineVector<T, MAX_RANK> const& list, InputShape x) {
  if (list.overflowed()) {
    return refuse(Problem::OVER_LIMIT, "the rank", MAX_RANK);
  }
  if (list.size() != x.rank()) {
    return refuse_at({"x", x.index()}, Problem::WRONG_RANK, attribute, x.rank(), list.size());
  }
  return {};
}

inline Status require_at_least(Label const& attribute, std::int64_t value, std::int64_t minimum) {
  if (value < minimum) {
    return refuse(Problem::ATTRIBUTE_TOO_SMALL, attribute, value, minimum);
  }
  return {};
}

/// An optional divisor is positive, and only an operator that averages has one.
inline Status check_divisor(Label const& attribute, std::optional<std::int64_t> divisor, bool averages) {
  if (!divisor) {
    return {};
  }
  if (!averages) {
    return refuse(Problem::ATTRIBUTE_NOT_APPLICABLE, attribute);
  }
  return require_at_least(attribute, *divisor, 1);
}

template <NamedEnum E>
inline Status require_known(Label const& attribute, E value) {
  if (!is_known(value)) {
    return refuse(Problem::ATTRIBUTE_UNKNOWN, attribute, value);
  }
  return {};
}

/// The type of a result that may be wider than its inputs.
inline Result<DataType> get_widened_dtype(DataType input, std::optional<DataType> requested) {
  if (requested && !is_lossless_cast(input, *requested)) {
    return refuse(Problem::NOT_A_WIDENING, "output_dtype", input, *requested);
  }
  return requested.value_or(input);
}

/// For an attribute that only some others give a meaning.
inline Status require_applicable(Label const& attribute, bool is_given, bool applies) {
  if (is_given && !applies) {
    return refuse(Problem::ATTRIBUTE_NOT_APPLICABLE, attribute);
  }
  return {};
}

inline Status require_rate(Label const& attribute, double rate) {
  if (!(rate >= 0 && rate < 1)) {
    return refuse(Problem::RATE_OUT_OF_RANGE, attribute);
  }
  return {};
}

inline Status require_share(Label const& attribute, double share) {
  if (!(share >= 0 && share <= 1)) {
    return refuse(Problem::ATTRIBUTE_NOT_A_SHARE, attribute);
  }
  return {};
}

/// A task's `region` attribute is unset, or has the sizes of these axes.
Status check_region(Region const& region, Axes const& axes);

/// That attribute for a task that holds `held` of what the operator has.
inline Region get_local_region(Region const& region, Region const& held) {
  return region.empty() ? held : select(region, held);
}

/// A constant must be a value of `dtype`; for floating-point types, any but NaN.
Status require_representable(Label const& attribute, double value, DataType dtype);

/// A dimension as an attribute gives it, where -1 is the last, counted from 0.
inline Result<int> resolve_dim(Label const& attribute, std::int64_t dim, int rank) {
  if (dim < -rank || dim >= rank) {
    return refuse_at({{}, 0}, Problem::NO_SUCH_DIM, attribute, dim, rank);
  }
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

/// As `resolve_dim`, for a list without repeats.
Result<IndexSet> resolve_dims(Label const& attribute, Dims const& dims, int rank);

/// A factor for each of the input's first `count` dimensions (by default all): `kind` for those in
/// `special`, and carried for the rest.
Axes add_factors(Signature& signature, InputShape input, IndexSet special = {},
                 FactorKind kind = FactorKind::WHOLE, int count = MAX_RANK);

/// Adds an input `x` and an output `y` of its dimensions, all carried but the `special` ones. Returns their
/// axes.
Axes const& add_same_shaped_operands(Signature& signature, InputShape x, DataType output_dtype,
                                     IndexSet special = {}, FactorKind kind = FactorKind::WHOLE);

/// A statistic over all exchanged factors, with a row for each combination of the other factors of `axes`.
Statistic& exchange_along(Signature& signature, Label const& name, Combination combination, DataType dtype,
                          Axes const& axes);

constexpr WindowedAxes on_both_sides(Axis axis) {
  return {axis, axis};
}

/// Carried factors for the NumPy broadcast of the inputs, less the last `skipped` dimensions of each.
Axes add_broadcast_factors(Signature& signature, InputShapes inputs, int skipped = 0);

/// The input's axes within that broadcast.
Axes get_broadcast_axes(Axes const& result, InputShape input, int skipped = 0);

inline constexpr Label ACTIVATION_NONLINEARITY = "the activation";

/// As in PyTorch.
constexpr GradientSource get_gradient_source(ActivationKind kind) {
  return kind == ActivationKind::GELU || kind == ActivationKind::CLIP ? GradientSource::INPUTS
                                                                      : GradientSource::OUTPUT;
}

/// Comes after any other `nonlinearity` is set. Validates a fused activation, which keeps the output from
/// being partial sums.
inline Status fuse_activation(Signature& signature, std::optional<Activation> const& activation,
                              DataType dtype) {
  if (activation) {
    SHARDWISE_TRY(validate(*activation, dtype));
    signature.fused_activation = {get_gradient_source(activation->kind), signature.nonlinearity.empty()};
    signature.nonlinearity = ACTIVATION_NONLINEARITY;
  }
  return {};
}

/// Positions are not negative, and one that is past every tensor's end may stay there.
constexpr std::int64_t saturating_add(std::int64_t position, std::int64_t offset) {
  return std::min(position, std::numeric_limits<std::int64_t>::max() - offset) + offset;
}

/// A task that holds only `held` of `size` entries must know where they start.
constexpr std::optional<std::int64_t> get_local_offset(std::optional<std::int64_t> offset, Range held,
                                                       std::int64_t size) {
  return held.size() == size ? offset : saturating_add(offset.value_or(0), held.begin);
}

/// A task that averages only some of the elements still divides by the count of all.
constexpr std::optional<std::int64_t> get_local_divisor(std::optional<std::int64_t> divisor,
                                                        std::int64_t local_count, std::int64_t whole_count) {
  return local_count == whole_count ? divisor : divisor.value_or(whole_count);
}

}  // namespace shardwise

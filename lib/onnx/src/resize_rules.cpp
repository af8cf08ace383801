#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

struct ResizedAxis {
  int dim;
  std::int64_t from;
  std::int64_t to;
  /// The scale is `numerator / denominator`, kept apart so that whole positions come out exact.
  double numerator;
  double denominator;

  double scale() const { return numerator / denominator; }
  /// A scale that the model gives is an f32. In that type, as runtimes do it, 6 over 1.2 is 5.
  double unscale(double position) const {
    return denominator == 1 ? round_float(position / numerator, DataType::F32)
                            : position * denominator / numerator;
  }
};

/// Makes each element from its row-major index.
template <typename Element>
Value generate(Builder& builder, TensorShape const& shape, Element const& element) {
  std::int64_t const count = get_num_elements(shape);
  if ((builder.resize_table_elements += count) > MAX_LISTED_CONSTANT_ELEMENTS) {
    reject_size(fmt::format("the model's resizes need tables of more than {} elements in all",
                            MAX_LISTED_CONSTANT_ELEMENTS));
  }
  std::vector<double> values(count);
  for (std::int64_t index = 0; index < count; ++index) {
    values[index] = element(index);
  }
  return builder.make_constant(shape, std::move(values));
}

/// The axes that change.
std::vector<ResizedAxis> get_resized_axes(Call const& call) {
  Value const& x = call.input(0);
  auto const is_given = [&](int index) { return call.has_input(index) && !call.input(index).is_empty(); };
  bool const has_sizes = is_given(3);
  if (has_sizes == is_given(2)) {
    reject_attribute("it needs either scales or sizes");
  }
  std::vector<double> const& given = call.input_values(has_sizes ? 3 : 2);
  Integers const axes = call.integers("axes", get_all_axes(x.rank()));
  resolve_axes(axes, x.rank());
  if (given.size() != axes.size() || x.is_empty()) {
    reject_shape(fmt::format("{} scales or sizes do not fit {} axes of {}", given.size(), axes.size(),
                             to_string(x.shape())));
  }
  // A policy gives all axes the scale of the one that fits most tightly, or most loosely.
  std::string const policy = has_sizes ? call.text("keep_aspect_ratio_policy", "stretch") : "stretch";
  auto const get_ratio = [&](std::size_t index) {
    return std::pair{given[index],
                     has_sizes ? static_cast<double>(x.size(resolve_axis(axes[index], x.rank()))) : 1};
  };
  std::size_t deciding = 0;
  for (std::size_t index = 0; index < axes.size(); ++index) {
    bool const is_less =
        given[index] * get_ratio(deciding).second < given[deciding] * get_ratio(index).second;
    deciding = is_less == (policy == "not_larger") ? index : deciding;
  }
  std::vector<ResizedAxis> resized;
  for (std::size_t index = 0; index < axes.size(); ++index) {
    int const dim = resolve_axis(axes[index], x.rank());
    auto const from = static_cast<double>(x.size(dim));
    auto const [numerator, denominator] = get_ratio(policy == "stretch" ? index : deciding);
    // In f32, as runtimes do it, 10 times 0.7 is 7.
    double const to = has_sizes ? std::round(from * numerator / denominator)
                                : std::floor(round_float(from * given[index], DataType::F32));
    if (!(to >= 1)) {
      reject_shape(fmt::format("axis {} would have size {}", dim, to));
    }
    if (ResizedAxis const axis{dim, x.size(dim), to_integer(to), numerator, denominator}; axis.scale() != 1) {
      resized.push_back(axis);
    }
  }
  return resized;
}

std::string get_coordinates(Call const& call) {
  return call.text("coordinate_transformation_mode", "half_pixel");
}

std::string get_rounding(Call const& call, ResizedAxis const& axis) {
  // Opset 10 does not say. ONNX Runtime rounds up where an axis shrinks, which matters only between elements.
  if (call.opset() < 11) {
    return axis.scale() < 1 && std::fmod(axis.denominator, axis.numerator) != 0 ? "ceil" : "floor";
  }
  return call.text("nearest_mode", "round_prefer_floor");
}

/// Where element `index` of the result lies in the input.
double locate(std::string const& coordinates, ResizedAxis const& axis, std::int64_t index) {
  auto const [at, from, to] =
      std::array{static_cast<double>(index), static_cast<double>(axis.from), static_cast<double>(axis.to)};
  if (coordinates == "asymmetric") {
    return axis.unscale(at);
  }
  if (coordinates == "tf_half_pixel_for_nn") {
    return axis.unscale(at + 0.5);
  }
  if (axis.to == 1 && (coordinates == "align_corners" || coordinates == "pytorch_half_pixel")) {
    return 0;
  }
  if (coordinates == "align_corners") {
    return at * (from - 1) / (to - 1);
  }
  double const offset = coordinates == "half_pixel_symmetric" ? (from - axis.unscale(to)) / 2 : 0;
  return offset + axis.unscale(at + 0.5) - 0.5;
}

double clamp_position(double position, ResizedAxis const& axis) {
  return std::clamp(position, 0.0, static_cast<double>(axis.from - 1));
}

Value pick_nearest(Call const& call, Value const& x, ResizedAxis const& axis) {
  std::string const coordinates = get_coordinates(call);
  std::string const rounding = get_rounding(call, axis);
  Value const indices = generate(call.builder, make_shape({axis.to}, DataType::I64), [&](std::int64_t index) {
    double const position = locate(coordinates, axis, index);
    double const reach = rounding.starts_with("round") ? 0.5 : 0;
    bool const takes_floor = rounding == "floor" || rounding == "round_prefer_ceil";
    return clamp_position(takes_floor ? std::floor(position + reach) : std::ceil(position - reach), axis);
  });
  return call.builder.apply(GatherAttrs{axis.dim}, {x, indices});
}

/// Keys's kernel.
double get_cubic_weight(double distance, double a) {
  return distance <= 1  ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
         : distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4)
                        : 0;
}

/// Gathers the taps of each element into a dimension of their own, weighs them, and adds them up.
Value interpolate(Call const& call, Value const& x, ResizedAxis const& axis) {
  Builder& builder = call.builder;
  std::string const coordinates = get_coordinates(call);
  bool const is_cubic = call.text("mode", "") == "cubic";
  bool const excludes_outside = call.integer("exclude_outside", 0) != 0;
  double const a = call.number("cubic_coeff_a", -0.75);
  // Antialiasing widens the kernel as much as the axis shrinks.
  double const density = call.integer("antialias", 0) != 0 ? std::min(axis.scale(), 1.0) : 1;
  double const radius = std::ceil((is_cubic ? 2 : 1) / density);
  TensorShape const table = make_shape({axis.to, to_integer(2 * radius)}, DataType::I64);
  std::int64_t const taps = table.dims[1];

  auto const get_tap = [&](std::int64_t index) {
    return std::floor(locate(coordinates, axis, index / taps)) + 1 - radius +
           static_cast<double>(index % taps);
  };
  Value const indices =
      generate(builder, table, [&](std::int64_t index) { return clamp_position(get_tap(index), axis); });
  Value weights = generate(builder, {table.dims, DataType::F64}, [&](std::int64_t index) {
    double const tap = get_tap(index);
    double const distance = std::abs(tap - locate(coordinates, axis, index / taps)) * density;
    double const weight = is_cubic ? get_cubic_weight(distance, a) : std::max(1 - distance, 0.0);
    return excludes_outside && tap != clamp_position(tap, axis) ? 0 : weight;
  });
  weights = apply_binary(builder, BinaryOp::DIV, weights,
                         builder.apply(ReduceAttrs{ReduceOp::SUM, {1}, true}, {weights}));

  Integers dims = to_integers(table.dims);
  dims.resize(x.rank() - axis.dim + 1, 1);
  Value const terms = builder.apply(ElementBinaryAttrs{BinaryOp::MUL},
                                    {builder.apply(GatherAttrs{axis.dim}, {x, indices}),
                                     builder.reshape(apply_cast(builder, weights, x.dtype()), dims)});
  return builder.apply(ReduceAttrs{ReduceOp::SUM, {axis.dim + 1}, false}, {terms});
}

/// Whether some output lies midway between two inputs, under `half_pixel`.
bool has_ties(ResizedAxis const& axis) {
  return axis.from / std::gcd(axis.from, axis.to) % 2 == 0;
}

/// The library's operator, without its sizes, if that computes the same along this axis.
std::optional<ResizeAttrs> find_equivalent(Call const& call, ResizedAxis const& axis) {
  std::string const mode = call.text("mode", "nearest");
  std::string const coordinates = get_coordinates(call);
  std::string const rounding = get_rounding(call, axis);
  // The library's scale is always the ratio of the sizes.
  bool const has_exact_scale =
      axis.numerator * static_cast<double>(axis.from) == static_cast<double>(axis.to) * axis.denominator;
  bool const is_centred = has_exact_scale && (coordinates.starts_with("half_pixel") ||
                                              (coordinates == "pytorch_half_pixel" && axis.to > 1));
  if (mode == "nearest") {
    if (has_exact_scale && coordinates == "asymmetric" && rounding == "floor") {
      return ResizeAttrs{.mode = ResizeMode::NEAREST};
    }
    if (has_exact_scale && coordinates == "tf_half_pixel_for_nn" && rounding == "floor") {
      return ResizeAttrs{.mode = ResizeMode::NEAREST_EXACT};
    }
    bool const rounds_up =
        rounding == "round_prefer_ceil" || (rounding == "round_prefer_floor" && !has_ties(axis));
    return is_centred && rounds_up ? std::optional{ResizeAttrs{.mode = ResizeMode::NEAREST_EXACT}}
                                   : std::nullopt;
  }
  bool const aligns_corners = coordinates == "align_corners";
  bool const has_plain_kernel = (call.integer("antialias", 0) == 0 || axis.scale() > 1) &&
                                (mode == "linear" || (call.number("cubic_coeff_a", -0.75) == -0.75 &&
                                                      call.integer("exclude_outside", 0) == 0));
  if (!has_plain_kernel || !(is_centred || aligns_corners)) {
    return std::nullopt;
  }
  return ResizeAttrs{.mode = mode == "linear" ? ResizeMode::LINEAR : ResizeMode::CUBIC,
                     .align_corners = aligns_corners};
}

/// ONNX may resize any dimension, and the library all but a batch and channels.
Value apply_resize(Builder& builder, ResizeAttrs attrs, Value const& x, Dims const& sizes) {
  auto const stays = [&](int dim) { return x.rank() > 2 && sizes[dim] == x.size(dim); };
  if (stays(0) && (stays(1) || stays(x.rank() - 1))) {
    attrs.layout = stays(1) ? Layout::CHANNELS_FIRST : Layout::CHANNELS_LAST;
    attrs.sizes = {sizes.begin() + (stays(1) ? 2 : 1), sizes.end() - (stays(1) ? 0 : 1)};
    return builder.apply(attrs, {x});
  }
  Integers lifted = to_integers(x.shape().dims);
  lifted.insert(lifted.begin(), 2, 1);
  attrs.sizes = sizes;
  return builder.reshape(builder.apply(attrs, {builder.reshape(x, lifted)}), to_integers(sizes));
}

Values resize(Call const& call) {
  Value x = call.input(0);
  bool const is_nearest = call.text("mode", "nearest") == "nearest";
  if (!is_nearest && !is_floating(x.dtype())) {
    reject_shape(fmt::format("only floats are interpolated, not {}", x.shape()));
  }
  Dims sizes = x.shape().dims;
  std::optional<ResizeAttrs> attrs;
  for (ResizedAxis const& axis : get_resized_axes(call)) {
    sizes[axis.dim] = axis.to;
    if (std::optional<ResizeAttrs> const equivalent = find_equivalent(call, axis)) {
      attrs = equivalent;
    } else {
      x = is_nearest ? pick_nearest(call, x, axis) : interpolate(call, x, axis);
    }
  }
  return {attrs ? apply_resize(call.builder, *attrs, x, sizes) : x};
}

/// Each sample's matrix times the places of the image, which run from -1 to 1 and list the last axis first.
Values affine_grid(Call const& call) {
  Builder& builder = call.builder;
  Value const& matrices = get_input_of_rank(call, 0, 3, 3);
  Integers dims = to_integers(make_shape(call.input_integers(1), matrices.dtype()).dims);
  std::int64_t const rank = std::ssize(dims) - 2;
  if (rank < 1 || matrices.shape().dims != Dims{dims[0], rank, rank + 1}) {
    reject_shape(
        fmt::format("{} has no matrices for an image of [{}]", matrices.shape(), fmt::join(dims, ", ")));
  }
  Integers const sizes(dims.begin() + 2, dims.end());
  bool const aligns_corners = call.integer("align_corners", 0) != 0;
  Values coordinates{builder.make_filled(make_shape(sizes, DataType::F64), 1)};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    double const step = 2 / std::max(1.0, static_cast<double>(sizes[axis] - (aligns_corners ? 1 : 0)));
    Integers own(sizes.size(), 1);
    own[axis] = sizes[axis];
    Value const places =
        builder.make_range(sizes[axis], DataType::F64, aligns_corners ? -1 : step / 2 - 1, step);
    coordinates.insert(coordinates.begin(), broadcast(builder, builder.reshape(places, own), sizes));
  }
  Value const places =
      builder.reshape(stack(builder, coordinates, -1), {get_num_elements(coordinates[0].shape()), rank + 1});
  dims.erase(dims.begin() + 1);
  dims.push_back(rank);
  Value const grid = builder.apply(BatchMatmulAttrs{}, {apply_cast(builder, places, matrices.dtype()),
                                                        builder.transpose(matrices, {0, 2, 1})});
  return {builder.reshape(grid, dims)};
}

constexpr std::array RESIZE_RULES{
    Rule{"AffineGrid", "align_corners", affine_grid},
    Rule{"Resize",
         "mode=nearest|linear|cubic nearest_mode=floor|ceil|round_prefer_floor|round_prefer_ceil "
         "coordinate_transformation_mode=asymmetric|align_corners|half_pixel|half_pixel_symmetric|"
         "pytorch_half_pixel|tf_half_pixel_for_nn keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
         "antialias axes cubic_coeff_a exclude_outside extrapolation_value",
         resize},
};

}  // namespace

std::span<Rule const> get_resize_rules() {
  return RESIZE_RULES;
}

}  // namespace shardwise::onnx_reader

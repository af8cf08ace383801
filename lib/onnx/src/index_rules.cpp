#include <fmt/format.h>

#include <cmath>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

void check_index(std::int64_t index, std::int64_t size) {
  if (index < -size || index >= size) {
    reject_shape(fmt::format("index {} is outside a dimension of size {}", index, size));
  }
}

/// Indices counted from the start, if they may be negative. `sizes` has a size for each index of a tuple, or
/// one for all.
Value count_from_start(Builder& builder, Value const& indices, std::vector<double> const& sizes,
                       bool is_signed) {
  for (std::size_t at = 0; indices.values() != nullptr && at < indices.values()->size(); ++at) {
    check_index(to_integer((*indices.values())[at]), to_integer(sizes[at % sizes.size()]));
  }
  if (!is_signed) {
    return indices;
  }
  Value const bounds =
      builder.make_constant({sizes.size() > 1 ? Dims{std::ssize(sizes)} : Dims{}, indices.dtype()}, sizes);
  return apply_binary(builder, BinaryOp::REMAINDER, indices, bounds);
}

Value get_indices(Builder& builder, Value const& indices, std::int64_t size) {
  if (!is_integer(indices.dtype())) {
    reject_shape(fmt::format("{} are no indices", indices.shape()));
  }
  return count_from_start(builder, indices, {static_cast<double>(size)},
                          builder.signs.may_be_negative(indices));
}

Values gather(Call const& call) {
  Value const& x = call.input(0);
  return {gather_along(call.builder, x, resolve_axis(call.integer("axis", 0), x.rank()), call.input(1))};
}

Values gather_elements(Call const& call) {
  Value const& x = call.input(0);
  int const dim = resolve_axis(call.integer("axis", 0), x.rank());
  return {call.builder.apply(GatherElementsAttrs{dim},
                             {x, get_indices(call.builder, call.input(1), x.size(dim))})};
}

/// What GatherND and ScatterND address, with the indexed dimensions of input 0 merged into one.
struct Slices {
  Integers merged_dims;
  Value offsets;
};

/// The first `batch` dimensions stay as they are.
Slices find_slices(Call const& call, int batch = 0) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  Value const& indices = call.input(1);
  std::int64_t const count = indices.rank() > batch ? indices.shape().dims.back() : 0;
  std::int64_t const* const first = x.shape().dims.begin() + batch;
  if (count < 1 || count > x.rank() - batch || !is_integer(indices.dtype()) ||
      !std::equal(x.shape().dims.begin(), first, indices.shape().dims.begin())) {
    reject_shape(fmt::format("{} cannot index {}", to_string(indices.shape()), to_string(x.shape())));
  }
  std::vector<double> const sizes(first, first + count);
  std::vector<double> strides(sizes.size(), 1);
  for (std::size_t dim = sizes.size() - 1; dim > 0; --dim) {
    strides[dim - 1] = strides[dim] * sizes[dim];
  }
  Value const positive = count_from_start(builder, apply_cast(builder, indices, DataType::I64), sizes, true);
  Value const terms = apply_binary(builder, BinaryOp::MUL, positive,
                                   builder.make_constant({{count}, DataType::I64}, strides));
  Integers merged(x.shape().dims.begin(), first);
  merged.push_back(to_integer(strides[0] * sizes[0]));
  merged.insert(merged.end(), first + count, x.shape().dims.end());
  return {merged, builder.apply(ReduceAttrs{ReduceOp::SUM, {-1}, false}, {terms})};
}

Values gather_nd(Call const& call) {
  Builder& builder = call.builder;
  int const batch = resolve_axis(call.integer("batch_dims", 0), call.input(0).rank());
  auto const [merged, offsets] = find_slices(call, batch);
  Value const x = builder.reshape(call.input(0), merged);
  if (batch == 0) {
    return {builder.apply(GatherAttrs{0}, {x, offsets})};
  }
  // Each sample has a list of its own, which is repeated for the elements of a slice.
  Integers listed(merged.begin(), merged.begin() + batch);
  listed.push_back(get_num_elements(offsets.shape()) / get_num_elements(make_shape(listed, x.dtype())));
  Integers picked = merged;
  picked[batch] = listed.back();
  listed.resize(merged.size(), 1);
  Value const y = builder.apply(GatherElementsAttrs{batch},
                                {x, broadcast(builder, builder.reshape(offsets, listed), picked)});
  Integers dims = to_integers(offsets.shape().dims);
  dims.insert(dims.end(), merged.begin() + batch + 1, merged.end());
  return {builder.reshape(y, dims)};
}

Values compress(Call const& call) {
  Builder& builder = call.builder;
  Value const x = call.find("axis") != nullptr
                      ? call.input(0)
                      : builder.reshape(call.input(0), {get_num_elements(call.input(0).shape())});
  call.input_values(1);
  Value const places = call.translate({.type = "NonZero"}, {get_input_of_rank(call, 1, 1, 1)})[0];
  return {gather_along(builder, x, resolve_axis(call.integer("axis", 0), x.rank()),
                       merge_dims_from(builder, places, 0))};
}

/// A vector of `x`'s dimension `dim`, ready to be broadcast to it.
Value align_with(Builder& builder, Value const& vector, Value const& x, int dim) {
  Integers dims(x.rank(), 1);
  dims[dim] = x.size(dim);
  return builder.reshape(vector, dims);
}

Values reverse_sequences(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = get_input_of_rank(call, 0, 2, MAX_RANK);
  int const time = static_cast<int>(call.integer("time_axis", 0));
  if (call.integer("batch_axis", 1) != 1 - time) {
    reject_attribute("batch_axis and time_axis must differ");
  }
  Value const steps = align_with(builder, builder.make_range(x.size(time), DataType::I64), x, time);
  Value const last = apply_scalar(builder, BinaryOp::SUB, align_with(builder, call.input(1), x, 1 - time), 1);
  Value const sources =
      builder.apply(WhereAttrs{}, {apply_binary(builder, BinaryOp::LESS_EQUAL, steps, last),
                                   apply_binary(builder, BinaryOp::SUB, last, steps), steps});
  return {builder.apply(GatherElementsAttrs{time},
                        {x, broadcast(builder, sources, to_integers(x.shape().dims))})};
}

Values update_cache(Call const& call) {
  Builder& builder = call.builder;
  Value const& cache = call.input(0);
  Value const& update = get_input_of_rank(call, 1, cache.rank(), cache.rank());
  int const dim = resolve_axis(call.integer("axis", -2), cache.rank());
  Value places = align_with(builder, builder.make_range(update.size(dim), DataType::I64), update, dim);
  if (call.has_input(2)) {
    places = apply_binary(builder, BinaryOp::ADD, places, align_with(builder, call.input(2), update, 0));
  }
  if (call.text("mode", "linear") == "circular") {
    places = apply_scalar(builder, BinaryOp::REMAINDER, places, static_cast<double>(cache.size(dim)));
  }
  return {builder.apply(ScatterAttrs{dim}, {cache, places, update})};
}

/// Each is a pass over the whole tensor, so there may be more on constants, which cost a step nothing.
constexpr std::int64_t MAX_SCATTERED_SLICES = 16;
constexpr std::int64_t MAX_SCATTERED_CONSTANT_SLICES = 1024;

/// The library's scatter neither multiplies nor compares, so such updates go in one slice at a time.
Value scatter_by_slices(Builder& builder, BinaryOp function, int dim, Value x, Value const& indices,
                        Value const& updates) {
  // The updates may cover only the start of the other dimensions, whose rest then stays as it is.
  for (int other = 0; other < x.rank(); ++other) {
    if (std::int64_t const covered = updates.size(other); other != dim && covered < x.size(other)) {
      Value const start = scatter_by_slices(builder, function, dim, slice_dim(builder, x, other, 0, covered),
                                            indices, updates);
      return builder.apply(ConcatAttrs{other}, {start, slice_dim(builder, x, other, covered, x.size(other))});
    }
  }
  for (std::int64_t at = 0; at < updates.size(dim); ++at) {
    Value const is_hit =
        match_positions(builder, slice_dim(builder, indices, dim, at, at + 1), dim, x.size(dim));
    Value const update = slice_dim(builder, updates, dim, at, at + 1);
    x = builder.apply(WhereAttrs{}, {is_hit, apply_binary(builder, function, x, update), x});
  }
  return x;
}

/// The operands are those of `ScatterAttrs`.
Value apply_scatter(Call const& call, int dim, Value const& x, Value const& indices, Value const& updates) {
  std::string const reduction = call.text("reduction", "none");
  if (reduction == "none" || reduction == "add") {
    return call.builder.apply(ScatterAttrs{dim, reduction == "add"}, {x, indices, updates});
  }
  bool const is_constant = x.is_constant() && indices.is_constant() && updates.is_constant();
  if (std::int64_t const limit = is_constant ? MAX_SCATTERED_CONSTANT_SLICES : MAX_SCATTERED_SLICES;
      updates.size(dim) > limit) {
    reject_size(fmt::format("reduction={} is supported for at most {} slices of updates, not for {}",
                            reduction, limit, updates.size(dim)));
  }
  return scatter_by_slices(call.builder, parse_enum<BinaryOp>(reduction).value_or(BinaryOp::MUL), dim, x,
                           indices, updates);
}

[[noreturn]] void reject_updates(Call const& call) {
  reject_shape(fmt::format("{} are not the updates for {} in {}", call.input(2).shape(),
                           call.input(1).shape(), call.input(0).shape()));
}

Values scatter_nd(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  Value const& updates = call.input(2);
  if (call.input(1).is_empty() && updates.is_empty()) {
    return {x};
  }
  auto const [merged, offsets] = find_slices(call);
  Integers dims = to_integers(offsets.shape().dims);
  dims.insert(dims.end(), merged.begin() + 1, merged.end());
  if (to_integers(updates.shape().dims) != dims) {
    reject_updates(call);
  }
  Integers listed = merged;
  Integers rows(merged.size(), 1);
  listed[0] = rows[0] = get_num_elements(offsets.shape());
  Value const y = apply_scatter(call, 0, builder.reshape(x, merged), builder.reshape(offsets, rows),
                                builder.reshape(updates, listed));
  return {builder.reshape(y, to_integers(x.shape().dims))};
}

Values scatter_elements(Call const& call) {
  Builder& builder = call.builder;
  Value const& x = call.input(0);
  Value const& indices = call.input(1);
  int const dim = resolve_axis(call.integer("axis", 0), x.rank());
  if (call.input(2).shape().dims != indices.shape().dims || indices.rank() != x.rank() ||
      !is_integer(indices.dtype())) {
    reject_updates(call);
  }
  for (int other = 0; other < x.rank(); ++other) {
    if (other != dim && indices.size(other) > x.size(other)) {
      reject_updates(call);
    }
  }
  if (indices.is_empty()) {
    return {x};
  }
  Value const positions = count_from_start(builder, apply_cast(builder, indices, DataType::I64),
                                           {static_cast<double>(x.size(dim))}, true);
  return {apply_scatter(call, dim, x, positions, call.input(2))};
}

Values one_hot(Call const& call) {
  Builder& builder = call.builder;
  Value indices = apply_cast(builder, call.input(0), DataType::I64);
  double const depth = std::trunc(call.input_number(1));
  Value const& values = call.input(2);
  if (!(depth >= 1) || values.shape().dims != Dims{2}) {
    reject_shape(fmt::format("it needs a depth of at least 1 and two values, but got {} and {}", depth,
                             to_string(values.shape())));
  }
  // An index that is out of range stays so, and matches no position. Before opset 11 all negative ones are.
  if (call.opset() >= 11) {
    indices = builder.apply(WhereAttrs{}, {apply_scalar(builder, BinaryOp::LESS, indices, 0),
                                           apply_scalar(builder, BinaryOp::ADD, indices, depth), indices});
  }
  int const dim = resolve_axis(call.integer("axis", -1), indices.rank() + 1);
  Integers dims = to_integers(indices.shape().dims);
  dims.insert(dims.begin() + dim, 1);
  return {builder.apply(WhereAttrs{},
                        {match_positions(builder, builder.reshape(indices, dims), dim, to_integer(depth)),
                         slice_dim(builder, values, 0, 1, 2), slice_dim(builder, values, 0, 0, 1)})};
}

constexpr std::array INDEX_RULES{
    Rule{"Compress", "axis", compress},
    Rule{"Gather", "axis", gather},
    Rule{"GatherElements", "axis", gather_elements},
    Rule{"GatherND", "batch_dims", gather_nd},
    Rule{"OneHot", "axis", one_hot},
    Rule{"ReverseSequence", "batch_axis time_axis=0|1", reverse_sequences},
    Rule{"ScatterElements", "axis reduction=none|add|mul|max|min", scatter_elements},
    Rule{"ScatterND", "reduction=none|add|mul|max|min", scatter_nd},
    Rule{"TensorScatter", "axis mode=linear|circular", update_cache},
};

}  // namespace

Value gather_along(Builder& builder, Value const& x, int dim, Value const& given) {
  Value const indices = get_indices(builder, given, x.size(resolve_axis(dim, x.rank())));
  if (indices.rank() == 0 && indices.values() != nullptr) {
    std::int64_t const index = to_integer(indices.values()->front());
    Integers dims = to_integers(x.shape().dims);
    dims.erase(dims.begin() + dim);
    return builder.reshape(slice_dim(builder, x, dim, index, index + 1), dims);
  }
  if (x.is_empty() || indices.is_empty()) {
    Integers dims = to_integers(x.shape().dims);
    dims.insert(dims.erase(dims.begin() + dim), indices.shape().dims.begin(), indices.shape().dims.end());
    if (TensorShape const shape = make_shape(dims, x.dtype()); shape.dims.contains(0)) {
      return builder.make_empty(shape);
    }
  }
  if (dim == 0 && x.rank() == 2 && is_floating(x.dtype())) {
    return builder.apply(
        EmbeddingAttrs{.num_entries = x.size(0), .out_channels = x.size(1), .dtype = x.dtype()},
        {indices, x});
  }
  return builder.apply(GatherAttrs{dim}, {x, indices});
}

Value match_positions(Builder& builder, Value const& indices, int dim, std::int64_t size) {
  Integers dims(indices.rank() - dim, 1);
  dims[0] = size;
  Value const positions = builder.reshape(builder.make_range(size, indices.dtype()), dims);
  return apply_binary(builder, BinaryOp::EQUAL, indices, positions);
}

std::span<Rule const> get_index_rules() {
  return INDEX_RULES;
}

}  // namespace shardwise::onnx_reader

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "rules.h"

namespace shardwise::onnx_reader {

Value slice_dim(Builder& builder, Value x, int dim, std::int64_t start, std::int64_t stop,
                std::int64_t step) {
  if (step == 0) {
    reject_attribute("a step is 0");
  }
  std::int64_t const size = x.size(dim);
  start += start < 0 ? size : 0;
  stop += stop < 0 ? size : 0;
  if (step < 0) {
    start = size - 1 - std::max<std::int64_t>(start, 0);
    stop = size - 1 - stop;
  }
  Range const kept{std::clamp<std::int64_t>(start, 0, size), std::clamp<std::int64_t>(stop, 0, size)};
  TensorShape shape = x.shape();
  shape.dims[dim] = kept.empty() ? 0 : ceil_div(kept.size(), std::abs(step));
  if (shape.dims.contains(0)) {
    return builder.make_empty(shape);
  }
  if (step < 0 && size > 1) {
    x = builder.apply(ReverseAttrs{dim}, {x});
  }
  return shape == x.shape() ? x : builder.apply(SliceAttrs{dim, kept.begin, kept.end, std::abs(step)}, {x});
}

Value join(Builder& builder, Values parts, int dim) {
  TensorShape shape = parts[0].shape();
  shape.dims[dim] = 0;
  TensorShape const section = shape;
  for (Value const& part : parts) {
    TensorShape other = part.shape();
    if (other.rank() == section.rank()) {
      shape.dims[dim] += std::exchange(other.dims[dim], 0);
      make_shape(to_integers(shape.dims), shape.dtype);
    }
    if (other != section) {
      reject_shape(
          fmt::format("{} and {} cannot be joined along axis {}", parts[0].shape(), part.shape(), dim));
    }
  }
  std::erase_if(parts, std::mem_fn(&Value::is_empty));
  while (parts.size() > MAX_NODE_OPERANDS) {
    Values const last(parts.end() - MAX_NODE_OPERANDS, parts.end());
    parts.resize(parts.size() - MAX_NODE_OPERANDS);
    parts.push_back(builder.apply(ConcatAttrs{dim}, last));
  }
  return parts.empty()       ? builder.make_empty(shape)
         : parts.size() == 1 ? parts[0]
                             : builder.apply(ConcatAttrs{dim}, parts);
}

Values split_into(Builder& builder, Value const& x, int dim, Integers const& sizes) {
  std::int64_t left = x.size(dim);
  for (std::int64_t const size : sizes) {
    left = size < 0 || left < 0 ? -1 : left - size;
  }
  if (left != 0) {
    reject_shape(fmt::format("the parts do not add up to a dimension of size {}", x.size(dim)));
  }
  if (sizes.size() > MAX_NODE_OPERANDS) {
    auto const middle = sizes.begin() + std::ssize(sizes) / 2;
    std::int64_t const first = std::accumulate(sizes.begin(), middle, std::int64_t{0});
    Values const halves = split_into(builder, x, dim, {first, x.size(dim) - first});
    Values parts = split_into(builder, halves[0], dim, Integers(sizes.begin(), middle));
    Values const rest = split_into(builder, halves[1], dim, Integers(middle, sizes.end()));
    parts.insert(parts.end(), rest.begin(), rest.end());
    return parts;
  }
  if (sizes.size() > 1 && !x.is_empty() && std::find(sizes.begin(), sizes.end(), 0) == sizes.end()) {
    return builder.apply_all(SplitAttrs{dim, sizes}, {x});
  }
  // The library's split has no empty parts.
  Values parts;
  std::int64_t start = 0;
  for (std::int64_t const size : sizes) {
    parts.push_back(slice_dim(builder, x, dim, start, start + size));
    start += size;
  }
  return parts;
}

Value merge_dims_from(Builder& builder, Value const& x, int first) {
  Integers dims = to_integers(x.shape().dims);
  for (; std::ssize(dims) > first + 1; dims.pop_back()) {
    dims.end()[-2] *= dims.back();
  }
  return builder.reshape(x, dims);
}

Value stack(Builder& builder, Values parts, std::int64_t axis) {
  int const dim = resolve_axis(axis, parts[0].rank() + 1);
  Integers dims = to_integers(parts[0].shape().dims);
  dims.insert(dims.begin() + dim, 1);
  TensorShape const first = parts[0].shape();
  for (Value& part : parts) {
    if (part.shape() != first) {
      reject_shape(fmt::format("{} and {} cannot be stacked", first, part.shape()));
    }
    part = builder.reshape(part, dims);
  }
  return join(builder, std::move(parts), dim);
}

Values unstack(Builder& builder, Value const& x, int dim) {
  check_steps(x.size(dim));
  Integers dims = to_integers(x.shape().dims);
  dims.erase(dims.begin() + dim);
  Values parts = split_into(builder, x, dim, Integers(x.size(dim), 1));
  for (Value& part : parts) {
    part = builder.reshape(part, dims);
  }
  return parts;
}

Value open_heads(Builder& builder, Value const& x, std::int64_t heads) {
  if (heads < 1 || x.size(2) % heads != 0) {
    reject_shape(fmt::format("{} does not fall into {} heads", x.shape(), heads));
  }
  return builder.reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads});
}

Value broadcast(Builder& builder, Value const& x, Integers const& dims) {
  TensorShape const shape = make_shape(dims, x.dtype());
  if (x.is_constant() && shape.dims.contains(0)) {
    return builder.make_empty(shape);
  }
  return shape == x.shape() ? x : builder.apply(BroadcastAttrs{shape.dims}, {x});
}

Value repeat(Builder& builder, Value const& x, Integers const& counts, bool as_whole) {
  if (std::ssize(counts) != x.rank()) {
    reject_shape(fmt::format("{} factors do not fit {}", counts.size(), to_string(x.shape())));
  }
  Integers opened;
  Integers repeated;
  for (int dim = 0; dim < x.rank(); ++dim) {
    opened.push_back(x.size(dim));
    repeated.push_back(x.size(dim));
    if (counts[dim] != 1 && x.size(dim) == 1) {
      repeated.back() = counts[dim];
    } else if (counts[dim] != 1) {
      opened.insert(opened.end() - (as_whole ? 1 : 0), 1);
      repeated.insert(repeated.end() - (as_whole ? 1 : 0), counts[dim]);
    }
  }
  Value const y = broadcast(builder, builder.reshape(x, opened), repeated);
  Integers closed = counts;
  for (int dim = 0; dim < x.rank(); ++dim) {
    closed[dim] *= x.size(dim);
  }
  return builder.reshape(y, closed);
}

}  // namespace shardwise::onnx_reader

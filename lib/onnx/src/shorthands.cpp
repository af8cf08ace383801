#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "rules.h"

namespace shardwise::onnx_reader {

Value const& get_input_of_rank(Call const& call, int index, int lowest, int highest) {
  Value const& x = call.input(index);
  if (x.rank() < lowest || x.rank() > highest) {
    reject_shape(fmt::format("input {} is {}, but its rank must be from {} to {}", index,
                             to_string(x.shape()), lowest, highest));
  }
  return x;
}

std::int64_t to_integer(double value) {
  if (value != std::trunc(value)) {
    reject_attribute(fmt::format("{} is not a whole number", value));
  }
  constexpr double FAR = 0x1p62;
  return static_cast<std::int64_t>(std::clamp(value, -FAR, FAR));
}

int resolve_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    reject_shape(fmt::format("there is no axis {} at rank {}", axis, rank));
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

IndexSet resolve_axes(Integers const& axes, int rank) {
  IndexSet set;
  for (std::int64_t const axis : axes) {
    if (set.contains(resolve_axis(axis, rank))) {
      reject_attribute(fmt::format("axis {} is given twice", axis));
    }
    set.insert(resolve_axis(axis, rank));
  }
  return set;
}

Integers get_all_axes(std::size_t count) {
  Integers axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Dims get_dims_from(int first, int rank) {
  Dims dims;
  for (int dim = first; dim < rank; ++dim) {
    dims.push_back(dim);
  }
  return dims;
}

void check_steps(std::int64_t count) {
  if (count > MAX_ONNX_STEPS) {
    reject_size(
        fmt::format("it takes more than {} steps, each of which would be nodes of its own", MAX_ONNX_STEPS));
  }
}

Value make_constant(Builder& builder, FileTensor const& tensor, std::string const& name) {
  TensorShape const shape = make_shape(tensor.dims, get_data_type(tensor.element_type));
  std::vector<double> values = read_values(tensor, MAX_FOLDED_ELEMENTS);
  return std::ssize(values) == get_num_elements(shape) ? builder.make_constant(shape, std::move(values))
                                                       : unwrap(builder.graph.make_stored(shape, name));
}

Value make_scalar(Builder& builder, double value, DataType dtype) {
  return builder.make_constant({{}, dtype}, {value});
}

Value apply_unmerged(Builder& builder, Operator const& op, Values const& inputs, int kept_rank) {
  return unwrap(shardwise::apply_unmerged(builder.graph, op, inputs, kept_rank));
}

Value apply_binary(Builder& builder, BinaryOp function, Value const& a, Value const& b) {
  return unwrap(shardwise::apply_binary(builder.graph, function, a, b));
}

Value apply_to_each(Builder& builder, BinaryOp function, Value const& x, Value const& other) {
  Value y = apply_binary(builder, function, x, other);
  if (y.shape().dims != x.shape().dims) {
    reject_shape(fmt::format("{} cannot be broadcast to {}", to_string(other.shape()), to_string(x.shape())));
  }
  return y;
}

Value apply_scalar(Builder& builder, BinaryOp function, Value const& x, double scalar) {
  return apply_binary(builder, function, x, make_scalar(builder, scalar, x.dtype()));
}

Value apply_scale(Builder& builder, Value const& x, double factor) {
  return factor == 1 ? x : apply_scalar(builder, BinaryOp::MUL, x, factor);
}

Value apply_clip(Builder& builder, Value const& x, double low, double high) {
  return apply_unmerged(builder, ActivationAttrs{Activation::clip(std::min(low, high), high)}, {x});
}

Value apply_cast(Builder& builder, Value const& x, DataType dtype) {
  return dtype == x.dtype() ? x : apply_unmerged(builder, CastAttrs{dtype}, {x});
}

Value widen_f16(Builder& builder, Value const& x) {
  return x.dtype() == DataType::F16 ? apply_cast(builder, x, DataType::F32) : x;
}

Value apply_where(Builder& builder, Value const& condition, Value const& x, double other) {
  return apply_unmerged(builder, WhereAttrs{}, {condition, x, make_scalar(builder, other, x.dtype())});
}

Value apply_unary(Builder& builder, UnaryOp function, Value const& x) {
  return apply_unmerged(builder, ElementUnaryAttrs{function}, {x});
}

}  // namespace shardwise::onnx_reader

#include <shardwise/op-attrs/parallel_tensor_shape.h>

#include "scanner.h"

namespace shardwise {
namespace {

Parsed<void> parse_dims(Scanner& scanner, ParallelTensorShape& shape) {
  SHARDWISE_TRY(scanner.require("["));
  while (!scanner.accept("]")) {
    if (!shape.dims.empty() && !scanner.accept(",")) {
      return scanner.expected("',' or ']'");
    }
    ShardParallelDim dim;
    SHARDWISE_ASSIGN(dim.size, scanner.number());
    if (scanner.accept("/")) {
      SHARDWISE_ASSIGN(dim.degree, scanner.number());
    }
    shape.dims.push_back(dim);
  }
  return {};
}

}  // namespace

Parsed<ParallelTensorShape> parse_shape(std::string_view text) {
  Scanner scanner{text, "f32[64/4, 3, 224, 224] sum=2 copy=3"};
  ParallelTensorShape shape;
  std::string_view const word = scanner.peek_word();
  std::optional<DataType> const dtype = parse_enum<DataType>(word);
  if (!dtype) {
    return scanner.expected("a type (bool i8 u8 i16 i32 i64 f16 bf16 f32 f64)");
  }
  scanner.accept(word);
  shape.dtype = *dtype;
  SHARDWISE_TRY(parse_dims(scanner, shape));
  bool has_sum = false;
  bool has_copy = false;
  while (!scanner.at_end()) {
    std::int64_t* degree = nullptr;
    if (!has_sum && scanner.accept("sum")) {
      has_sum = true;
      degree = &shape.sum_degree.value;
    } else if (!has_copy && scanner.accept("copy")) {
      has_copy = true;
      degree = &shape.discard_copy_degree.value;
    } else {
      return scanner.expected("the end, or one 'sum=' and one 'copy=',");
    }
    SHARDWISE_TRY(scanner.require("="));
    SHARDWISE_ASSIGN(*degree, scanner.number());
  }
  return shape;
}

std::string to_string(ParallelTensorShape const& shape) {
  std::string text{to_string(shape.dtype)};
  auto const append_degree = [&](char const* prefix, std::int64_t degree) {
    if (degree != 1) {
      text += prefix + std::to_string(degree);
    }
  };
  text += '[';
  for (int dim = 0; dim < shape.rank(); ++dim) {
    text += (dim == 0 ? "" : ", ") + std::to_string(shape.dims[dim].size);
    append_degree("/", shape.dims[dim].degree);
  }
  text += ']';
  append_degree(" sum=", shape.sum_degree.value);
  append_degree(" copy=", shape.discard_copy_degree.value);
  return text;
}

std::string to_string(TensorShape const& shape) {
  return to_string(lift_to_parallel(shape));
}

}  // namespace shardwise

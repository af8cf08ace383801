#pragma once

#include <unordered_map>

#include <shardwise/graph/idioms.h>

#include "file.h"
#include "signs.h"

namespace shardwise::onnx_reader {

using Value = GraphValue;
using Values = GraphValues;

inline TensorShape make_shape(Integers const& dims, DataType dtype) {
  return unwrap(make_value_shape(dims, dtype));
}

inline Integers to_integers(Dims const& dims) {
  return {dims.begin(), dims.end()};
}

/// A max pool's indices as the library has them.
struct PoolPositions {
  Value within_plane;
  std::int64_t plane_size = 0;
};

/// What a log-softmax read.
struct Logits {
  Value scores;
  int dim = 0;
};

/// A `GraphBuilder` that throws its errors, so that the rules can nest their calls.
struct Builder {
  GraphBuilder graph;
  Signs signs;
  /// By the side output that stands for each.
  std::unordered_map<Value, Values> sequences;
  std::int64_t sequence_entries = 0;
  std::int64_t resize_table_elements = 0;

  // What some results were made from, by result, for the rules that undo or finish that work.
  std::unordered_map<Value, PoolPositions> pool_positions;
  std::unordered_map<Value, Logits> logits;
  std::unordered_map<Value, Value> unquantised;

  Value make_constant(TensorShape const& shape, std::vector<double> values) {
    return unwrap(graph.make_constant(shape, std::move(values)));
  }
  Value make_empty(TensorShape const& shape) { return make_constant(shape, {}); }
  Value make_filled(TensorShape const& shape, double value) {
    return unwrap(graph.make_filled(shape, value));
  }
  Value make_range(std::int64_t count, DataType dtype, double start = 0, double step = 1) {
    return unwrap(graph.make_range(count, dtype, start, step));
  }
  Value make_side_output(TensorShape const& shape) { return unwrap(graph.make_side_output(shape)); }

  Values apply_all(Operator const& op, Values const& inputs) { return unwrap(graph.apply_all(op, inputs)); }
  Value apply(Operator const& op, Values const& inputs) { return unwrap(graph.apply(op, inputs)); }
  Value reshape(Value const& value, Integers const& dims) {
    return unwrap(graph.reshape(value, make_shape(dims, value.dtype()).dims));
  }
  Value transpose(Value const& value, Dims const& permutation) {
    return unwrap(graph.transpose(value, permutation));
  }
};

}  // namespace shardwise::onnx_reader

#pragma once

#include <shardwise/graph/idioms.h>

#include "graph/helpers.h"

namespace shardwise::test {

/// A builder whose calls must succeed.
struct Model {
  GraphBuilder builder;

  GraphValue input(std::string const& name, std::string_view shape) {
    return require_value(builder.add_input(name, whole(shape)));
  }
  GraphValue weight(std::string const& name, std::string_view shape) {
    return require_value(builder.add_weight(name, whole(shape)));
  }
  GraphValue scalar(double value, DataType dtype = DataType::F32) {
    return require_value(builder.make_filled({{}, dtype}, value));
  }
  GraphValue range(std::int64_t count, DataType dtype, double start = 0, double step = 1) {
    return require_value(builder.make_range(count, dtype, start, step));
  }
  GraphValue apply(Operator const& op, GraphValues const& inputs) {
    return require_value(builder.apply(op, inputs));
  }
  GraphValue binary(BinaryOp function, GraphValue const& a, GraphValue const& b) {
    return require_value(apply_binary(builder, function, a, b));
  }
  GraphValue reshape(GraphValue const& x, Dims const& dims) {
    return require_value(builder.reshape(x, dims));
  }
  GraphValue label(GraphValue const& x, std::string const& name) {
    return require_value(builder.label(x, name));
  }

  /// True where the column is not past the row.
  GraphValue causal_mask(std::int64_t length) {
    GraphValue const positions = range(length, DataType::I64);
    return binary(BinaryOp::LESS_EQUAL, positions, reshape(positions, {length, 1}));
  }

  /// The graph with one more output. If that is a constant and the only one, it is tensor 0.
  Graph finish(GraphValue const& output) {
    REQUIRE(builder.add_output(output));
    return require_value(builder.finish());
  }
};

}  // namespace shardwise::test

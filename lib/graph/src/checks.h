#pragma once

#include <unordered_set>

#include <shardwise/graph/graph.h>

// What `Graph` and `GraphBuilder` both require.

namespace shardwise::graphs {

using NameSet = std::unordered_set<std::string>;

/// `wanted`, with a suffix if it is taken.
std::string get_unused_name(NameSet const& taken, std::string const& wanted);

/// The same error, as that of the node or tensor `name`.
Error place_at(std::string const& name, Error const& error);

struct Application {
  Signature signature;
  std::vector<TensorShape> outputs;
  double operations = 0;
};

/// An operator as a node holds it: with all of its inputs, and without communication.
Parsed<Application> check_application(Operator const& op, std::span<TensorShape const> inputs);

Parsed<void> check_source(NodeRole role, TensorShape const& shape);

Parsed<void> check_value_count(TensorShape const& shape, std::size_t count);

/// Whether `step` can follow `earlier`.
Parsed<void> check_step(std::span<ConstantStep const> earlier, ConstantStep const& step);

/// Of a step whose inputs are among `steps`.
std::vector<TensorShape> get_input_shapes(std::span<ConstantStep const> steps, ConstantStep const& step);

}  // namespace shardwise::graphs

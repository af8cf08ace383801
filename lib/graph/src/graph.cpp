#include <shardwise/graph/graph.h>

#include <fmt/format.h>

#include <shardwise/op-attrs/infer.h>

namespace shardwise {
namespace {

tl::unexpected<std::string> fail(std::string const& name, std::string const& cause) {
  return tl::unexpected{fmt::format("'{}': {}", name, cause)};
}

std::string get_unused_name(std::unordered_set<std::string> const& taken, std::string const& wanted) {
  std::string name = wanted;
  for (std::size_t suffix = taken.size(); taken.contains(name); ++suffix) {
    name = fmt::format("{}#{}", wanted, suffix);
  }
  return name;
}

Parsed<void> check_new(std::unordered_set<std::string> const& taken, std::vector<std::string> const& names,
                       std::string_view kind) {
  std::unordered_set<std::string_view> given;
  for (std::string const& name : names) {
    if (taken.contains(name) || !given.insert(name).second) {
      return fail(name, fmt::format("another {} has this name", kind));
    }
  }
  return {};
}

}  // namespace

Parsed<TensorId> Graph::add_input(std::string const& name, TensorShape const& shape) {
  return add_source(NodeRole::INPUT, name, shape);
}

Parsed<TensorId> Graph::add_weight(std::string const& name, TensorShape const& shape) {
  return add_source(NodeRole::WEIGHT, name, shape);
}

Parsed<TensorId> Graph::add_source(NodeRole role, std::string const& name, TensorShape const& shape) {
  if (!is_source(role)) {
    return fail(name, "a source is an input or a weight");
  }
  if (Status const valid = validate(shape); !valid) {
    return fail(name, valid.error().message());
  }
  SHARDWISE_TRY(check_room({name}, {name}));
  Operator const op = role == NodeRole::INPUT ? Operator{InputAttrs{shape}} : Operator{WeightAttrs{shape}};
  return append({name, role, op}, {name}, {shape})[0];
}

Parsed<TensorId> Graph::add_constant(std::string const& name, TensorShape const& shape,
                                     std::vector<double> values) {
  if (Status const valid = validate(shape); !valid) {
    return fail(name, valid.error().message());
  }
  if (!values.empty() && std::ssize(values) != get_num_elements(shape)) {
    return fail(name, fmt::format("{} values do not fill {}", values.size(), to_string(shape)));
  }
  SHARDWISE_TRY(check_room({}, {name}));
  tensor_names_.insert(name);
  tensors_.push_back({.name = name, .shape = shape, .values = std::move(values)});
  return static_cast<TensorId>(tensors_.size() - 1);
}

Parsed<TensorId> Graph::add(std::string const& name, Operator const& op, std::vector<TensorId> inputs) {
  if (inputs.empty()) {
    return fail(name, "without inputs it is a source, not an operator");
  }
  SHARDWISE_ASSIGN(std::vector<TensorShape> const shapes, get_shapes(name, inputs));
  Inference inference;
  if (Status const valid = infer(op, lift_to_parallel(shapes), Halos::FORBID, inference); !valid) {
    return fail(name, valid.error().message());
  }
  Signature const& signature = inference.signature;
  int const given = static_cast<int>(inputs.size());
  if (given == signature.input_count() || signature.output_count() != 1) {
    SHARDWISE_ASSIGN(std::vector<TensorId> const outputs, add_node(name, op, inputs, {name}));
    return outputs[0];
  }

  std::vector<std::string> names{name};
  for (int index = given; index < signature.input_count(); ++index) {
    names.push_back(fmt::format("{}.{}", name, signature.input_at(index).name.view()));
  }
  SHARDWISE_TRY(check_room(names, names));
  std::vector<TensorShape> complete = shapes;
  for (int index = given; index < signature.input_count(); ++index) {
    complete.push_back(get_reduced_shape(get_input_shape(signature, inference.grid, index)));
  }
  Result<TensorShape> const output = get_output_shape(op, std::span<TensorShape const>{complete});
  if (!output) {
    return fail(name, output.error().message());
  }
  for (int index = given; index < signature.input_count(); ++index) {
    NodeRole const role = index < signature.first_buffer ? NodeRole::WEIGHT : NodeRole::FROZEN_WEIGHT;
    SHARDWISE_ASSIGN(inputs.emplace_back(), add_source(role, names[1 + index - given], complete[index]));
  }
  return append({name, NodeRole::OPERATOR, op, inputs}, {name}, {*output})[0];
}

Parsed<std::vector<TensorId>> Graph::add_node(std::string const& name, Operator const& op,
                                              std::vector<TensorId> const& inputs,
                                              std::vector<std::string> const& output_names,
                                              std::vector<std::string> covers) {
  SHARDWISE_ASSIGN(std::vector<TensorShape> const shapes, get_shapes(name, inputs));
  if (output_names.size() > MAX_NODE_OPERANDS) {
    return fail(name, fmt::format("a node has at most {} outputs", MAX_NODE_OPERANDS));
  }
  Result<Signature> const signature = get_signature(op, shapes);
  if (!signature) {
    return fail(name, signature.error().message());
  }
  if (signature->degree_change.target != DegreeChange::Target::NONE) {
    return fail(name, "a graph holds no parallel operators: the planner chooses the communication");
  }
  if (signature->input_count() != std::ssize(inputs) ||
      signature->output_count() != std::ssize(output_names)) {
    return fail(name, fmt::format("{} has {} inputs and {} outputs, but got {} and {}",
                                  signature->name.view(), signature->input_count(), signature->output_count(),
                                  inputs.size(), output_names.size()));
  }
  Result<std::vector<TensorShape>> const outputs =
      get_output_shapes(op, std::span<TensorShape const>{shapes});
  if (!outputs) {
    return fail(name, outputs.error().message());
  }
  SHARDWISE_TRY(check_room({name}, output_names));
  return append({name, NodeRole::OPERATOR, op, inputs, {}, std::move(covers)}, output_names, *outputs);
}

Parsed<TensorId> Graph::add_output(TensorId tensor, std::string const& name) {
  SHARDWISE_ASSIGN(std::vector<TensorShape> const shapes, get_shapes("output", {tensor}));
  std::string const own = name.empty() ? tensors_[tensor].name + ":output" : name;
  SHARDWISE_TRY(check_room({own}, {own}));
  return append({own, NodeRole::OUTPUT, NoopAttrs{}, {tensor}}, {own}, shapes)[0];
}

std::vector<TensorShape> Graph::get_operand_shapes(GraphNode const& node) const {
  return get_shapes(node.name, is_source(node.role) ? node.outputs : node.inputs)
      .value_or(std::vector<TensorShape>{});
}

std::string Graph::get_unused_node_name(std::string const& wanted) const {
  return get_unused_name(node_names_, wanted);
}

std::string Graph::get_unused_tensor_name(std::string const& wanted) const {
  return get_unused_name(tensor_names_, wanted);
}

Parsed<std::vector<TensorShape>> Graph::get_shapes(std::string const& node,
                                                   std::vector<TensorId> const& ids) const {
  if (ids.size() > MAX_NODE_OPERANDS) {
    return fail(node, fmt::format("a node has at most {} inputs", MAX_NODE_OPERANDS));
  }
  std::vector<TensorShape> shapes;
  for (TensorId const id : ids) {
    if (id < 0 || id >= std::ssize(tensors_)) {
      return fail(node, fmt::format("the graph has no tensor {}", id));
    }
    shapes.push_back(tensors_[id].shape);
  }
  return shapes;
}

Parsed<void> Graph::check_room(std::vector<std::string> const& node_names,
                               std::vector<std::string> const& tensor_names) const {
  if (nodes_.size() + node_names.size() > MAX_GRAPH_NODES) {
    return tl::unexpected{fmt::format("a graph has at most {} nodes", MAX_GRAPH_NODES)};
  }
  SHARDWISE_TRY(check_new(node_names_, node_names, "node"));
  return check_new(tensor_names_, tensor_names, "tensor");
}

std::vector<TensorId> Graph::append(GraphNode node, std::vector<std::string> const& output_names,
                                    std::vector<TensorShape> const& shapes) {
  for (int index = 0; index < std::ssize(shapes); ++index) {
    node.outputs.push_back(static_cast<TensorId>(tensors_.size()));
    tensor_names_.insert(output_names[index]);
    tensors_.push_back({output_names[index], shapes[index], static_cast<int>(nodes_.size()), index});
  }
  node_names_.insert(node.name);
  return nodes_.emplace_back(std::move(node)).outputs;
}

bool is_view(Operator const& op) {
  return std::holds_alternative<ReshapeAttrs>(op) || std::holds_alternative<FlatAttrs>(op) ||
         std::holds_alternative<TransposeAttrs>(op) || std::holds_alternative<NoopAttrs>(op);
}

}  // namespace shardwise

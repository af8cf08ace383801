#include <shardwise/graph/graph.h>

#include <fmt/format.h>

#include <shardwise/op-attrs/infer.h>

#include "checks.h"

namespace shardwise {
namespace {

template <typename T>
Parsed<T> at(std::string const& name, Parsed<T> result) {
  if (!result && !result.error().node) {
    result.error() = graphs::place_at(name, result.error());
  }
  return result;
}

tl::unexpected<Error> fail_at(std::string const& name, ErrorCode code, std::string cause) {
  return tl::unexpected{graphs::place_at(name, {code, std::move(cause)})};
}

Parsed<void> check_new(graphs::NameSet const& taken, std::vector<std::string> const& names,
                       std::string_view kind) {
  std::unordered_set<std::string_view> given;
  for (std::string const& name : names) {
    if (taken.contains(name) || (names.size() > 1 && !given.insert(name).second)) {
      return fail_at(name, ErrorCode::INVALID_ATTRS, fmt::format("another {} has this name", kind));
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
  SHARDWISE_TRY(at(name, graphs::check_source(role, shape)));
  SHARDWISE_TRY(check_room({name}, {name}));
  Operator const op = role == NodeRole::INPUT ? Operator{InputAttrs{shape}} : Operator{WeightAttrs{shape}};
  return append({name, role, op}, {name}, {shape})[0];
}

Parsed<TensorId> Graph::add_constant(std::string const& name, TensorShape const& shape,
                                     std::vector<double> values) {
  SHARDWISE_TRY(check_room({}, {name}));
  ConstantStep step{.kind = ConstantKind::STORED, .shape = shape, .key = name};
  if (!values.empty()) {
    step = {.kind = ConstantKind::VALUES, .shape = shape, .values = std::move(values)};
  }
  SHARDWISE_TRY(at(name, graphs::check_step({}, step)));
  constant_steps_.push_back(std::move(step));
  return add_constant_from(name, static_cast<StepId>(constant_steps_.size() - 1));
}

Parsed<StepId> Graph::add_constant_step(ConstantStep step) {
  auto const id = static_cast<StepId>(constant_steps_.size());
  if (Parsed<void> const valid = graphs::check_step(constant_steps_, step); !valid) {
    return tl::unexpected{valid.error().within(fmt::format("constant step {}", id))};
  }
  constant_steps_.push_back(std::move(step));
  return id;
}

Parsed<TensorId> Graph::add_constant_from(std::string const& name, StepId step) {
  if (step < 0 || step >= std::ssize(constant_steps_)) {
    return fail_at(name, ErrorCode::INVALID_ATTRS, fmt::format("the graph has no constant step {}", step));
  }
  SHARDWISE_TRY(check_room({}, {name}));
  tensor_names_.insert(name);
  tensors_.push_back({.name = name, .shape = constant_steps_[step].shape, .step = step});
  return static_cast<TensorId>(tensors_.size() - 1);
}

Parsed<TensorId> Graph::add(std::string const& name, Operator const& op, std::vector<TensorId> inputs) {
  return at(name, add_with_weights(name, op, std::move(inputs)));
}

Parsed<TensorId> Graph::add_with_weights(std::string const& name, Operator const& op,
                                         std::vector<TensorId> inputs) {
  if (inputs.empty()) {
    return failure(ErrorCode::INVALID_SHAPE, "without inputs it is a source, not an operator");
  }
  SHARDWISE_ASSIGN(std::vector<TensorShape> shapes, get_shapes(inputs));
  Inference inference;
  SHARDWISE_TRY(infer(op, lift_to_parallel(shapes), Halos::FORBID, inference));
  Signature const& signature = inference.signature;
  int const given = static_cast<int>(inputs.size());
  std::vector<std::string> names{name};
  for (int index = given; index < signature.input_count(); ++index) {
    names.push_back(fmt::format("{}.{}", name, signature.input_at(index).name));
    shapes.push_back(get_reduced_shape(get_input_shape(signature, inference.grid, index)));
  }
  // Whatever `add_node` could refuse is checked before a weight is added.
  SHARDWISE_TRY(graphs::check_application(op, shapes));
  if (signature.output_count() == 1) {
    SHARDWISE_TRY(check_room(names, names));
    for (int index = given; index < signature.input_count(); ++index) {
      NodeRole const role = index < signature.first_buffer ? NodeRole::WEIGHT : NodeRole::FROZEN_WEIGHT;
      SHARDWISE_ASSIGN(inputs.emplace_back(), add_source(role, names[1 + index - given], shapes[index]));
    }
    return add_node(name, op, inputs, {name}).map([](std::vector<TensorId> const& made) { return made[0]; });
  }
  return failure(ErrorCode::INVALID_SHAPE, fmt::format("{} has {} outputs, which add_node can name",
                                                       signature.name, signature.output_count()));
}

Parsed<std::vector<TensorId>> Graph::add_node(std::string const& name, Operator const& op,
                                              std::vector<TensorId> const& inputs,
                                              std::vector<std::string> const& output_names,
                                              std::vector<std::string> covers, std::string module) {
  SHARDWISE_ASSIGN(std::vector<TensorShape> const shapes, at(name, get_shapes(inputs)));
  SHARDWISE_ASSIGN(graphs::Application const applied, at(name, graphs::check_application(op, shapes)));
  if (applied.outputs.size() != output_names.size()) {
    return fail_at(name, ErrorCode::INVALID_SHAPE,
                   fmt::format("{} has {} outputs, but got {} names", applied.signature.name,
                               applied.outputs.size(), output_names.size()));
  }
  SHARDWISE_TRY(check_room({name}, output_names));
  Operator const seeded = applied.signature.is_random ? claim_seed(name, op) : op;
  return append({name, NodeRole::OPERATOR, seeded, inputs, {}, std::move(covers), std::move(module)},
                output_names, applied.outputs);
}

Parsed<TensorId> Graph::add_output(TensorId tensor, std::string const& name) {
  SHARDWISE_ASSIGN(std::vector<TensorShape> const shapes,
                   at(name.empty() ? "output" : name, get_shapes({tensor})));
  std::string const own = name.empty() ? tensors_[tensor].name + ":output" : name;
  SHARDWISE_TRY(check_room({own}, {own}));
  return append({own, NodeRole::OUTPUT, NoopAttrs{}, {tensor}}, {own}, shapes)[0];
}

ConstantRecipes Graph::get_constant_recipes() const {
  ConstantRecipes recipes{constant_steps_};
  for (GraphTensor const& tensor : tensors_) {
    if (tensor.producer == NO_NODE) {
      recipes.tensors.push_back({tensor.name, tensor.step});
    }
  }
  return recipes;
}

std::vector<TensorShape> Graph::get_operand_shapes(GraphNode const& node) const {
  return get_shapes(is_source(node.role) ? node.outputs : node.inputs).value_or(std::vector<TensorShape>{});
}

Result<Signature> Graph::get_signature(GraphNode const& node) const {
  return shardwise::get_signature(node.op, get_operand_shapes(node));
}

bool Graph::is_view(GraphNode const& node) const {
  Result<Signature> const signature = get_signature(node);
  return signature && signature->is_view;
}

std::string Graph::get_unused_node_name(std::string const& wanted) const {
  return graphs::get_unused_name(node_names_, wanted);
}

std::string Graph::get_unused_tensor_name(std::string const& wanted) const {
  return graphs::get_unused_name(tensor_names_, wanted);
}

bool Graph::operator==(Graph const& other) const {
  return nodes_ == other.nodes_ && tensors_ == other.tensors_ && constant_steps_ == other.constant_steps_;
}

Parsed<std::vector<TensorShape>> Graph::get_shapes(std::vector<TensorId> const& ids) const {
  std::vector<TensorShape> shapes;
  for (TensorId const id : ids) {
    if (id < 0 || id >= std::ssize(tensors_)) {
      return failure(ErrorCode::INVALID_ATTRS, fmt::format("the graph has no tensor {}", id));
    }
    shapes.push_back(tensors_[id].shape);
  }
  return shapes;
}

Parsed<void> Graph::check_room(std::vector<std::string> const& node_names,
                               std::vector<std::string> const& tensor_names) const {
  if (nodes_.size() + node_names.size() > MAX_GRAPH_NODES) {
    return failure(ErrorCode::TOO_LARGE, fmt::format("a graph has at most {} nodes", MAX_GRAPH_NODES));
  }
  SHARDWISE_TRY(check_new(node_names_, node_names, "node"));
  return check_new(tensor_names_, tensor_names, "tensor");
}

Operator Graph::claim_seed(std::string const& name, Operator const& op) {
  std::int64_t seed = get_seed(op).value_or(0);
  std::uint64_t hash = hash_value(seed);
  for (char const letter : name) {
    hash = hash_combine(hash, static_cast<unsigned char>(letter));
  }
  while (seed == 0 || !seeds_.insert(seed).second) {
    hash = hash_combine(hash, 1);
    // 53 bits, which any reader of JSON keeps.
    seed = static_cast<std::int64_t>(hash >> 11U);
  }
  return with_seed(op, seed);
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

std::string to_string(Graph const& graph) {
  auto const list = [&](std::vector<TensorId> const& ids, bool with_shapes) {
    std::string text;
    for (TensorId const id : ids) {
      GraphTensor const& tensor = graph.tensors()[id];
      text += (text.empty() ? "" : ", ") + tensor.name + (with_shapes ? ": " + to_string(tensor.shape) : "");
    }
    return text;
  };
  std::string text;
  for (TensorId id = 0; id < std::ssize(graph.tensors()); ++id) {
    if (GraphTensor const& tensor = graph.tensors()[id]; tensor.producer == NO_NODE) {
      text += fmt::format("{} = constant\n", list({id}, true));
    } else if (GraphNode const& node = graph.nodes()[tensor.producer]; tensor.index == 0) {
      text += fmt::format(
          "{} = {}{}{}\n", list(node.outputs, true),
          node.role == NodeRole::OPERATOR ? to_string(node.op) : std::string{to_string(node.role)},
          node.inputs.empty() ? "" : " ", list(node.inputs, false));
    }
  }
  return text;
}

}  // namespace shardwise

std::size_t std::hash<shardwise::Graph>::operator()(shardwise::Graph const& graph) const {
  using shardwise::hash_value;
  return hash_value(graph.nodes(), hash_value(graph.tensors(), hash_value(graph.constant_steps())));
}

#include "builder_state.h"

#include <fmt/format.h>

#include <shardwise/op-attrs/infer.h>

namespace shardwise::graphs {
namespace {

/// A longer chain of views becomes nodes, so that no value carries more labels than this.
constexpr std::size_t MAX_FUSED_VIEWS = 16;

/// The operators that a `View` is made of, or can stand for. Any other view is a node.
bool only_reshapes(Operator const& op) {
  return std::holds_alternative<ReshapeAttrs>(op) || std::holds_alternative<FlatAttrs>(op) ||
         std::holds_alternative<NoopAttrs>(op);
}

}  // namespace

Parsed<void> BuilderState::check_own(GraphValue const& value) const {
  if (value.state_->owner != identity_) {
    return failure(ErrorCode::INVALID_ATTRS, fmt::format("this builder did not make the value {}", value));
  }
  return {};
}

Parsed<GraphValue> BuilderState::add_source(NodeRole role, std::string const& name,
                                            TensorShape const& shape) {
  if (shape.dims.contains(0)) {
    return failure(ErrorCode::INVALID_SHAPE, fmt::format("'{}' is {}, which is empty", name, shape));
  }
  SHARDWISE_TRY(check_source(role, shape));
  if (name.empty()) {
    return failure(ErrorCode::INVALID_ATTRS, "an input or a weight needs a name");
  }
  SHARDWISE_TRY(claim_exact_name(name));
  TensorId const tensor = add_node({name, role}, {shape})[0];
  draft_.tensors[tensor].name = name;
  return get_whole(tensor);
}

GraphValue BuilderState::make_side_output(TensorShape const& shape) {
  return make_value(shape, {.kind = ValueState::Kind::SIDE_OUTPUT, .base = side_outputs_++});
}

void BuilderState::begin_node(std::string const& name, std::string const& module) {
  module_ = module;
  node_name_ = name;
  first_tensor_of_node_ = static_cast<TensorId>(draft_.tensors.size());
}

Parsed<GraphValues> BuilderState::apply(Operator const& op, GraphValues const& inputs) {
  SHARDWISE_ASSIGN(Application const applied, check_operator(op, inputs));
  auto const* const transposition = std::get_if<TransposeAttrs>(&op);
  if (transposition == nullptr && !only_reshapes(op)) {
    return apply_unfused(op, inputs, applied);
  }
  SHARDWISE_ASSIGN(GraphValue const view, transposition != nullptr
                                              ? transpose(inputs[0], transposition->permutation)
                                              : reshape(inputs[0], applied.outputs[0]));
  return GraphValues{view};
}

Parsed<GraphValue> BuilderState::reshape(GraphValue const& value, TensorShape const& shape) {
  if (get_num_elements(shape) != get_num_elements(value.shape())) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("{} cannot be reshaped to {}", value.shape(), shape));
  }
  if (shape == value.shape()) {
    return value;
  }
  ValueState state = *value.state_;
  if (state.kind == ValueState::Kind::RECIPE) {
    SHARDWISE_TRY(count_operands(2));
    return make_recipe({.kind = ConstantKind::OPERATOR,
                        .shape = shape,
                        .op = ReshapeAttrs{shape.dims},
                        .inputs = {state.base}});
  }
  if (state.kind != ValueState::Kind::SIDE_OUTPUT) {
    state.view = state.view.reshaped(shape.dims);
    state.name.clear();
  }
  return make_value(shape, std::move(state));
}

Parsed<GraphValue> BuilderState::transpose(GraphValue const& value, Dims const& permutation) {
  TransposeAttrs const attrs{permutation};
  if (value.state_->kind != ValueState::Kind::COMPUTED && !value.is_empty()) {
    SHARDWISE_ASSIGN(Application const applied, check_operator(attrs, {value}));
    SHARDWISE_ASSIGN(GraphValues const outputs, apply_unfused(attrs, {value}, applied));
    return outputs[0];
  }
  // Only the permutation is checked, as the library's shapes are never empty.
  SHARDWISE_TRY(get_output_shape(attrs, TensorShape{Dims::filled(value.rank(), 1), value.dtype()}));
  Dims const positive = permutation.map([&](std::int64_t dim) { return dim < 0 ? dim + value.rank() : dim; });
  TensorShape const shape{positive.map([&](std::int64_t dim) { return value.size(static_cast<int>(dim)); }),
                          value.dtype()};
  if (value.is_empty()) {
    return make_folded(shape, {});
  }
  ValueState state = *value.state_;
  std::optional<View> view = state.view.transposed(positive);
  if (!view) {
    SHARDWISE_ASSIGN(TensorId const tensor, materialize(value));
    state = *get_whole(tensor).state_;
    view = state.view.transposed(positive);
  }
  state.view = view.value_or(View{});
  state.name.clear();
  return make_value(shape, std::move(state));
}

Parsed<GraphValue> BuilderState::label(GraphValue const& value, std::string const& name,
                                       std::vector<std::string> const& covers) {
  ValueState state = *value.state_;
  state.name = name;
  if (state.kind != ValueState::Kind::COMPUTED) {
    return make_value(value.shape(), std::move(state));
  }
  if (std::string& own = draft_.tensors[state.base].name; !value.is_view() && own.empty()) {
    own = name;
  }
  for (std::string const& covered : covers) {
    state.covers.push_back(static_cast<int>(labels_.size()));
    labels_.push_back(covered);
  }
  // A node that became an operator and a view is covered by the operator.
  if (!value.is_view() || (state.base >= first_tensor_of_node_ && !view_tensors_.contains(state.base))) {
    cover(state.base, state.covers);
    state.covers.clear();
  }
  bool const is_long = state.covers.size() >= MAX_FUSED_VIEWS;
  GraphValue labelled = make_value(value.shape(), std::move(state));
  return is_long ? materialize(labelled).map([&](TensorId tensor) { return get_whole(tensor); }) : labelled;
}

Parsed<void> BuilderState::add_output(GraphValue const& value, std::string const& name) {
  SHARDWISE_TRY(count_operands(2));
  SHARDWISE_ASSIGN(TensorId const tensor, materialize(value));
  if (!name.empty()) {
    SHARDWISE_TRY(claim_exact_name(name));
  }
  add_node({name, NodeRole::OUTPUT, NoopAttrs{}, {tensor}}, {value.shape()});
  return {};
}

GraphValue BuilderState::make_value(TensorShape const& shape, ValueState state) const {
  state.owner = identity_;
  return {shape, std::move(state)};
}

GraphValue BuilderState::get_whole(TensorId tensor) const {
  GraphTensor const& whole = draft_.tensors[tensor];
  return make_value(whole.shape, {.kind = ValueState::Kind::COMPUTED,
                                  .base = tensor,
                                  .view = View{whole.shape.dims},
                                  .name = whole.name});
}

Parsed<void> BuilderState::count_operands(std::size_t count) {
  if ((operands_ += static_cast<std::int64_t>(count)) > MAX_BUILT_OPERANDS) {
    return failure(
        ErrorCode::TOO_LARGE,
        fmt::format("the model's operators have more than {} operands in all", MAX_BUILT_OPERANDS));
  }
  return {};
}

Parsed<void> BuilderState::claim_exact_name(std::string const& name) {
  if (!exact_names_.insert(name).second) {
    return failure(ErrorCode::INVALID_ATTRS,
                   fmt::format("'{}': another input, weight or output has this name", name));
  }
  return {};
}

std::string BuilderState::name_after_node(std::string const& what) const {
  return node_name_.empty() ? what : node_name_ + ':' + what;
}

Parsed<Application> BuilderState::check_operator(Operator const& op, GraphValues const& inputs) {
  std::vector<TensorShape> shapes;
  for (GraphValue const& input : inputs) {
    SHARDWISE_TRY(check_own(input));
    shapes.push_back(input.shape());
  }
  SHARDWISE_ASSIGN(Application applied, check_application(op, shapes));
  SHARDWISE_TRY(count_operands(inputs.size() + applied.outputs.size()));
  for (TensorShape const& output : applied.outputs) {
    SHARDWISE_TRY(make_value_shape({output.dims.begin(), output.dims.end()}, output.dtype));
  }
  return applied;
}

Parsed<GraphValues> BuilderState::apply_unfused(Operator const& op, GraphValues const& inputs,
                                                Application const& applied) {
  if (!applied.signature.is_random &&
      std::all_of(inputs.begin(), inputs.end(), std::mem_fn(&GraphValue::is_constant))) {
    return apply_to_constants(op, inputs, applied);
  }
  GraphNode node{node_name_.empty() ? to_string(get_type_name(op)) : node_name_, NodeRole::OPERATOR, op};
  for (GraphValue const& input : inputs) {
    SHARDWISE_ASSIGN(node.inputs.emplace_back(), materialize(input));
  }
  std::vector<TensorId> const read = node.inputs;
  std::vector<TensorId> const made = add_node(std::move(node), applied.outputs);
  // Views of a source that cancel leave no node of their own, and a source covers nothing.
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (int const producer = draft_.tensors[read[index]].producer;
        producer != NO_NODE && is_source(draft_.nodes[producer].role)) {
      cover(made[0], inputs[index].state_->covers);
    }
  }
  GraphValues results;
  for (TensorId const tensor : made) {
    results.push_back(get_whole(tensor));
  }
  return results;
}

std::vector<TensorId> BuilderState::add_node(GraphNode node, std::vector<TensorShape> const& outputs) {
  if (node.role == NodeRole::OPERATOR) {
    node.module = module_;
  }
  for (TensorShape const& shape : outputs) {
    node.outputs.push_back(static_cast<TensorId>(draft_.tensors.size()));
    draft_.tensors.push_back({.shape = shape, .producer = static_cast<int>(draft_.nodes.size())});
  }
  return draft_.nodes.emplace_back(std::move(node)).outputs;
}

Parsed<TensorId> BuilderState::materialize(GraphValue const& value) {
  ValueState const& state = *value.state_;
  if (state.kind == ValueState::Kind::SIDE_OUTPUT) {
    return failure(ErrorCode::INVALID_ATTRS,
                   fmt::format("reading the side output '{}' is not supported", state.name));
  }
  if (value.is_constant()) {
    return materialize_constant(value);
  }

  std::string const name = !state.covers.empty() ? labels_[state.covers.back()]
                           : !state.name.empty() ? state.name
                                                 : name_after_node("view");
  TensorId tensor = state.base;
  for (View::Step const& step : state.view.get_steps()) {
    auto known = views_.find({tensor, step});
    if (known == views_.end()) {
      Operator const op =
          step.is_transpose ? Operator{TransposeAttrs{step.values}} : Operator{ReshapeAttrs{step.values}};
      SHARDWISE_TRY(count_operands(2));
      SHARDWISE_ASSIGN(TensorShape const shape, get_output_shape(op, draft_.tensors[tensor].shape));
      TensorId const made = add_node({name, NodeRole::OPERATOR, op, {tensor}}, {shape})[0];
      known = views_.insert({{tensor, step}, made}).first;
      view_tensors_.insert(made);
    }
    tensor = known->second;
  }
  if (draft_.tensors[tensor].name.empty()) {
    draft_.tensors[tensor].name = state.name;
  }
  cover(tensor, state.covers);
  return tensor;
}

void BuilderState::cover(TensorId tensor, std::vector<int> const& labels) {
  int const node = draft_.tensors[tensor].producer;
  for (int const label : labels) {
    if (covered_.emplace(node, label).second) {
      draft_.nodes[node].covers.push_back(labels_[label]);
    }
  }
}

}  // namespace shardwise::graphs

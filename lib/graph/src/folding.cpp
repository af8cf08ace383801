#include <fmt/format.h>

#include "arithmetic.h"
#include "builder_state.h"

namespace shardwise::graphs {

Parsed<GraphValue> BuilderState::make_constant(ConstantStep step) {
  if (step.shape.dims.contains(0)) {
    SHARDWISE_TRY(check_value_count(step.shape, step.kind == ConstantKind::VALUES ? step.values.size() : 0));
    return make_folded(step.shape, {});
  }
  SHARDWISE_TRY(check_step({}, step));
  // Values that were given cost nothing more, so the total does not bound them.
  if (step.kind == ConstantKind::VALUES && std::ssize(step.values) <= MAX_FOLDED_ELEMENTS) {
    return make_folded(step.shape, std::move(step.values));
  }
  if (step.kind != ConstantKind::STORED && can_fold(step.shape)) {
    if (Parsed<reference::Tensor> made = generate_piece(step, get_whole_box(step.shape.dims))) {
      return make_folded(step.shape, std::move(made->values));
    }
  }
  return make_recipe(std::move(step));
}

bool BuilderState::can_fold(TensorShape const& shape) const {
  return get_num_elements(shape) <= MAX_FOLDED_ELEMENTS && folded_elements_ < MAX_TOTAL_FOLDED_ELEMENTS;
}

GraphValue BuilderState::make_folded(TensorShape const& shape, std::vector<double> values) {
  folded_elements_ += std::ssize(values);
  return make_value(shape, {.kind = ValueState::Kind::FOLDED,
                            .values = std::make_shared<std::vector<double> const>(std::move(values))});
}

Parsed<GraphValue> BuilderState::make_recipe(ConstantStep step) {
  SHARDWISE_ASSIGN(StepId const id, add_step(std::move(step)));
  return make_value(draft_.steps[id].shape, {.kind = ValueState::Kind::RECIPE, .base = id});
}

Parsed<GraphValues> BuilderState::fold(Operator const& op, GraphValues const& inputs,
                                       Application const& applied) {
  if (applied.operations > 8 * MAX_FOLDED_ELEMENTS ||
      !std::all_of(applied.outputs.begin(), applied.outputs.end(),
                   [&](TensorShape const& output) { return can_fold(output); }) ||
      !std::all_of(inputs.begin(), inputs.end(), std::mem_fn(&GraphValue::values))) {
    return GraphValues{};
  }
  reference::Tensors operands;
  for (GraphValue const& input : inputs) {
    operands.push_back({input.shape(), *input.values()});
    folded_elements_ += std::ssize(*input.values());
  }
  Parsed<reference::Tensors> results = compute_in_own_types(op, operands, reference::evaluate);
  if (!results) {
    // An index out of range is the model's fault. An overflow or a custom operator only keeps us from
    // knowing.
    std::optional<ShapeError> const& refusal = results.error().refusal;
    if (refusal && refusal->problem != Problem::NO_EVALUATION) {
      return tl::unexpected{results.error()};
    }
    return GraphValues{};
  }
  GraphValues folded;
  for (reference::Tensor& result : *results) {
    folded.push_back(make_folded(result.shape, std::move(result.values)));
  }
  return folded;
}

Parsed<GraphValues> BuilderState::apply_to_constants(Operator const& op, GraphValues const& inputs,
                                                     Application const& applied) {
  SHARDWISE_ASSIGN(GraphValues results, fold(op, inputs, applied));
  if (!results.empty()) {
    return results;
  }
  ConstantStep step{.kind = ConstantKind::OPERATOR, .op = op};
  for (GraphValue const& input : inputs) {
    SHARDWISE_ASSIGN(step.inputs.emplace_back(), get_step(input));
  }
  for (TensorShape const& output : applied.outputs) {
    step.shape = output;
    SHARDWISE_ASSIGN(results.emplace_back(), make_recipe(step));
    ++step.output;
  }
  return results;
}

/// Layers often make the same mask again, so equal steps are kept once.
Parsed<StepId> BuilderState::add_step(ConstantStep step) {
  std::uint64_t const hash = hash_value(step);
  auto const [first, last] = steps_by_hash_.equal_range(hash);
  // Only the first few are compared, since attributes with a NaN never equal one another.
  int tries = 4;
  for (auto entry = first; entry != last && tries-- > 0; ++entry) {
    ConstantStep const& known = draft_.steps[entry->second];
    if (known == step && have_same_bits(known.values, step.values)) {
      return entry->second;
    }
  }
  if (listed_elements_ + std::ssize(step.values) > MAX_LISTED_CONSTANT_ELEMENTS) {
    return failure(ErrorCode::TOO_LARGE, fmt::format("the model's constants list more than {} values in all",
                                                     MAX_LISTED_CONSTANT_ELEMENTS));
  }
  listed_elements_ += std::ssize(step.values);
  draft_.steps.push_back(std::move(step));
  return steps_by_hash_.emplace(hash, static_cast<StepId>(draft_.steps.size() - 1))->second;
}

Parsed<StepId> BuilderState::get_step(GraphValue const& constant) {
  std::vector<double> const* const values = constant.values();
  if (values == nullptr) {
    return constant.state_->base;
  }
  SHARDWISE_TRY(validate(constant.shape()));
  return add_step({.kind = ConstantKind::VALUES, .shape = constant.shape(), .values = *values});
}

Parsed<TensorId> BuilderState::materialize_constant(GraphValue const& constant) {
  SHARDWISE_ASSIGN(StepId const step, get_step(constant));
  auto const [entry, is_new] =
      constant_tensors_.try_emplace({step, constant.name()}, static_cast<TensorId>(draft_.tensors.size()));
  if (is_new) {
    draft_.tensors.push_back({.name = constant.name().empty() ? name_after_node("constant") : constant.name(),
                              .shape = constant.shape(),
                              .step = step});
  }
  return entry->second;
}

}  // namespace shardwise::graphs

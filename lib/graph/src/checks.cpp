#include "checks.h"

#include <fmt/format.h>

#include <shardwise/op-attrs/infer.h>

namespace shardwise::graphs {
namespace {

Parsed<void> check_operator_step(std::span<ConstantStep const> earlier, ConstantStep const& step) {
  if (!step.op) {
    return failure(ErrorCode::INVALID_ATTRS, "a step of the kind operator needs an op");
  }
  for (StepId const input : step.inputs) {
    if (input < 0 || input >= std::ssize(earlier)) {
      return failure(ErrorCode::INVALID_ATTRS, fmt::format("its input {} is no earlier step", input));
    }
  }
  SHARDWISE_ASSIGN(Application const applied, check_application(*step.op, get_input_shapes(earlier, step)));
  if (applied.signature.is_random) {
    return failure(ErrorCode::INVALID_ATTRS, fmt::format("{} is random, so it makes no constant", *step.op));
  }
  if (step.output < 0 || step.output >= std::ssize(applied.outputs) ||
      applied.outputs[step.output] != step.shape) {
    return failure(ErrorCode::INVALID_SHAPE,
                   fmt::format("{} has no output {} that is {}", *step.op, step.output, step.shape));
  }
  return {};
}

}  // namespace

std::string get_unused_name(NameSet const& taken, std::string const& wanted) {
  std::string name = wanted;
  for (std::size_t suffix = taken.size(); taken.contains(name); ++suffix) {
    name = fmt::format("{}#{}", wanted, suffix);
  }
  return name;
}

Error place_at(std::string const& name, Error const& error) {
  Error placed = error.within('\'' + name + '\'');
  placed.node = name;
  return placed;
}

Parsed<Application> check_application(Operator const& op, std::span<TensorShape const> inputs) {
  if (inputs.size() > MAX_NODE_OPERANDS) {
    return failure(ErrorCode::TOO_LARGE, fmt::format("a node has at most {} inputs", MAX_NODE_OPERANDS));
  }
  Application applied;
  SHARDWISE_ASSIGN(applied.signature, get_signature(op, inputs));
  Signature const& signature = applied.signature;
  if (signature.degree_change.target != DegreeChange::Target::NONE) {
    return failure(ErrorCode::INVALID_ATTRS,
                   "a graph holds no parallel operators: the planner chooses the communication");
  }
  if (signature.input_count() != std::ssize(inputs)) {
    return failure(ErrorCode::INVALID_SHAPE, fmt::format("{} has {} inputs, but got {}", signature.name,
                                                         signature.input_count(), inputs.size()));
  }
  if (signature.output_count() > MAX_NODE_OPERANDS) {
    return failure(ErrorCode::TOO_LARGE, fmt::format("a node has at most {} outputs", MAX_NODE_OPERANDS));
  }
  SHARDWISE_ASSIGN(applied.outputs, get_output_shapes(op, inputs));
  SHARDWISE_ASSIGN(applied.operations, get_operation_count(op, inputs));
  return applied;
}

Parsed<void> check_source(NodeRole role, TensorShape const& shape) {
  if (!is_source(role)) {
    return failure(ErrorCode::INVALID_ATTRS, "a source is an input or a weight");
  }
  SHARDWISE_TRY(validate(shape));
  return {};
}

Parsed<void> check_value_count(TensorShape const& shape, std::size_t count) {
  if (static_cast<std::int64_t>(count) != get_num_elements(shape)) {
    return failure(ErrorCode::INVALID_SHAPE, fmt::format("{} values do not fill {}", count, shape));
  }
  return {};
}

Parsed<void> check_step(std::span<ConstantStep const> earlier, ConstantStep const& step) {
  SHARDWISE_TRY(validate(step.shape));
  auto const require = [&](bool holds, std::string_view needs) -> Parsed<void> {
    if (!holds) {
      return failure(ErrorCode::INVALID_ATTRS, fmt::format("a step of the kind {} {}", step.kind, needs));
    }
    return {};
  };
  SHARDWISE_TRY(
      require(step.kind == ConstantKind::OPERATOR || (!step.op && step.inputs.empty() && step.output == 0),
              "has no op, inputs or output"));
  SHARDWISE_TRY(require(step.kind == ConstantKind::STORED || step.key.empty(), "has no key"));
  switch (step.kind) {
    case ConstantKind::VALUES:
      return check_value_count(step.shape, step.values.size());
    case ConstantKind::FILL:
      return require(step.values.size() == 1, "has one value");
    case ConstantKind::RANGE:
      return require(step.values.size() == 2 && step.shape.rank() == 1, "has rank 1, a start and a step");
    case ConstantKind::OPERATOR:
      SHARDWISE_TRY(require(step.values.empty(), "has no values"));
      return check_operator_step(earlier, step);
    case ConstantKind::STORED:
      return require(step.values.empty(), "has no values");
  }
  return require(false, "cannot be made");
}

std::vector<TensorShape> get_input_shapes(std::span<ConstantStep const> steps, ConstantStep const& step) {
  std::vector<TensorShape> shapes;
  shapes.reserve(step.inputs.size());
  for (StepId const input : step.inputs) {
    shapes.push_back(steps[input].shape);
  }
  return shapes;
}

}  // namespace shardwise::graphs

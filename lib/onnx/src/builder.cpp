#include "builder.h"

#include <fmt/format.h>

#include <cmath>

#include <shardwise/graph/onnx.h>
#include <shardwise/op-attrs/infer.h>
#include <shardwise/reference/evaluate.h>

namespace shardwise::onnx_reader {
namespace {

/// A longer chain of views becomes nodes, so that no value carries more names than this.
constexpr std::size_t MAX_FUSED_VIEWS = 16;

/// Rounds as the type does. False for an integer that the type does not hold.
bool round_to_type(std::vector<double>& values, DataType dtype) {
  Interval const range = get_value_range(dtype);
  for (double& value : values) {
    value = round_float(value, dtype);
    if (!is_floating(dtype) && !(value >= range.lowest && value <= std::ceil(range.highest))) {
      return false;
    }
  }
  return true;
}

/// Values are doubles, which past 2^53 only approximate an integer.
bool is_exact(reference::Tensor const& tensor) {
  return !is_integer(tensor.shape.dtype) ||
         std::all_of(tensor.values.begin(), tensor.values.end(),
                     [](double value) { return std::abs(value) < 0x1p53; });
}

bool is_arithmetic(Operator const& op) {
  auto const* const binary = std::get_if<ElementBinaryAttrs>(&op);
  auto const* const reduce = std::get_if<ReduceAttrs>(&op);
  return (binary != nullptr && binary->function <= BinaryOp::POW) ||
         (reduce != nullptr && reduce->function != ReduceOp::MAX && reduce->function != ReduceOp::MIN) ||
         std::holds_alternative<CumulativeSumAttrs>(op) || std::holds_alternative<BatchMatmulAttrs>(op) ||
         std::holds_alternative<LinearAttrs>(op);
}

}  // namespace

double round_float(double value, DataType dtype) {
  if (!is_floating(dtype) || dtype == DataType::F64 || value == 0 || !std::isfinite(value)) {
    return value;
  }
  int const fraction_bits = dtype == DataType::F32 ? 23 : dtype == DataType::F16 ? 10 : 7;
  int const highest_exponent = dtype == DataType::F16 ? 15 : 127;
  int const last_bit = std::max(std::ilogb(value), 1 - highest_exponent) - fraction_bits;
  double const rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_bit)), last_bit);
  return std::abs(rounded) < std::ldexp(2.0, highest_exponent) ? rounded : std::copysign(HUGE_VAL, value);
}

Integers to_integers(Dims const& dims) {
  return {dims.begin(), dims.end()};
}

TensorShape make_shape(Integers const& dims, DataType dtype) {
  TensorShape const shape{{dims.begin(), dims.end()}, dtype};
  if (shape.dims.overflowed()) {
    reject(fmt::format("a tensor of rank {} is past the limit of {}", dims.size(), MAX_RANK));
  }
  double count = 1;
  for (std::int64_t const size : dims) {
    if (size < 0) {
      reject(fmt::format("{} has a negative size", to_string(shape)));
    }
    count *= std::max(1.0, static_cast<double>(size));
  }
  if (count > MAX_ONNX_TENSOR_ELEMENTS) {
    reject(fmt::format("{} has more than 2^52 elements", to_string(shape)));
  }
  return shape;
}

Value Builder::add_source(NodeRole role, std::string const& name, TensorShape const& shape) {
  if (shape.dims.contains(0)) {
    reject(fmt::format("'{}' is {}, which is empty", name, to_string(shape)));
  }
  int const tensor = add_node({name, role}, {shape})[0];
  tensors_[tensor].name = name;
  return get_whole(tensor);
}

Value Builder::make_constant(TensorShape const& shape, std::vector<double> values) {
  Value constant{shape};
  if (constant.is_empty() || (!values.empty() && std::ssize(values) <= MAX_FOLDED_ELEMENTS &&
                              folded_elements_ < MAX_TOTAL_FOLDED_ELEMENTS)) {
    folded_elements_ += std::ssize(values);
    constant.values = std::make_shared<std::vector<double> const>(std::move(values));
  }
  return constant;
}

Value Builder::make_filled(TensorShape const& shape, double value) {
  std::int64_t const count = get_num_elements(shape);
  return make_constant(shape, std::vector<double>(count <= MAX_FOLDED_ELEMENTS ? count : 0, value));
}

Values Builder::apply_all(Operator const& op, Values const& inputs) {
  std::vector<TensorShape> shapes;
  for (Value const& input : inputs) {
    shapes.push_back(input.shape);
  }
  std::vector<TensorShape> const outputs =
      unwrap(get_output_shapes(op, std::span<TensorShape const>{shapes}));
  count_operands(inputs.size() + outputs.size());
  for (TensorShape const& output : outputs) {
    make_shape(to_integers(output.dims), output.dtype);
  }
  if (std::all_of(inputs.begin(), inputs.end(), std::mem_fn(&Value::is_constant))) {
    return fold(op, inputs, outputs, unwrap(get_operation_count(op, std::span<TensorShape const>{shapes})));
  }

  GraphNode node{current_->name, NodeRole::OPERATOR, op};
  for (Value const& input : inputs) {
    node.inputs.push_back(materialize(input));
  }
  Values results;
  for (int const tensor : add_node(std::move(node), outputs)) {
    results.push_back(get_whole(tensor));
  }
  return results;
}

Values Builder::fold(Operator const& op, Values const& inputs, std::vector<TensorShape> const& outputs,
                     double work) {
  bool is_foldable = work <= 8 * MAX_FOLDED_ELEMENTS && folded_elements_ < MAX_TOTAL_FOLDED_ELEMENTS;
  for (TensorShape const& output : outputs) {
    is_foldable = is_foldable && get_num_elements(output) <= MAX_FOLDED_ELEMENTS;
  }
  reference::Tensors operands;
  for (Value const& input : inputs) {
    is_foldable = is_foldable && input.values != nullptr;
    if (is_foldable) {
      operands.push_back({input.shape, *input.values});
      is_foldable = !is_arithmetic(op) || is_exact(operands.back());
      folded_elements_ += std::ssize(*input.values);
    }
  }
  reference::Tensors results = is_foldable ? unwrap(reference::evaluate(op, operands)) : reference::Tensors{};
  Values constants;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    bool const is_known = is_foldable && round_to_type(results[index].values, outputs[index].dtype) &&
                          (!is_arithmetic(op) || is_exact(results[index]));
    constants.push_back(
        make_constant(outputs[index], is_known ? std::move(results[index].values) : std::vector<double>{}));
  }
  return constants;
}

Value Builder::reshape(Value value, Integers const& dims) {
  TensorShape const shape = make_shape(dims, value.dtype());
  if (get_num_elements(shape) != get_num_elements(value.shape)) {
    reject(fmt::format("{} cannot be reshaped to {}", to_string(value.shape), to_string(shape)));
  }
  if (shape != value.shape) {
    value.shape = shape;
    value.view = value.view.reshaped(shape.dims);
    value.name.clear();
  }
  return value;
}

Value Builder::transpose(Value value, Dims const& permutation) {
  TransposeAttrs const attrs{permutation};
  if (value.kind != Value::Kind::COMPUTED && !value.is_empty()) {
    return apply(attrs, {value});
  }
  // Only the permutation is checked, as the library's shapes are never empty.
  unwrap(get_output_shape(attrs, TensorShape{Dims::filled(value.rank(), 1), value.dtype()}));
  Dims const positive = permutation.map([&](std::int64_t dim) { return dim < 0 ? dim + value.rank() : dim; });
  TensorShape const shape{positive.map([&](std::int64_t dim) { return value.size(static_cast<int>(dim)); }),
                          value.dtype()};
  if (value.is_empty()) {
    return make_constant(shape);
  }
  std::optional<View> view = value.view.transposed(positive);
  if (!view) {
    value = get_whole(materialize(value));
    view = value.view.transposed(positive);
  }
  value.shape = shape;
  value.view = view.value_or(View{});
  value.name.clear();
  return value;
}

void Builder::begin(FileNode const& node) {
  current_ = &node;
  first_current_tensor_ = static_cast<int>(tensors_.size());
}

void Builder::end(Values& outputs) {
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    Value& output = outputs[index];
    std::string const& name = current_->outputs[index];
    output.name = name;
    if (output.kind != Value::Kind::COMPUTED || name.empty()) {
      continue;
    }
    GraphTensor& base = tensors_[output.base];
    bool const is_base = output.view.get_steps().empty();
    if (is_base && base.name.empty()) {
      base.name = name;
    }
    output.covers.push_back(name);
    if (is_base || (output.base >= first_current_tensor_ && !is_view(nodes_[base.producer].op))) {
      cover(output.base, output.covers);
      output.covers.clear();
    }
    if (output.covers.size() == MAX_FUSED_VIEWS) {
      output = get_whole(materialize(output));
    }
  }
}

void Builder::count_operands(std::size_t count) {
  if ((operands_ += static_cast<std::int64_t>(count)) > MAX_ONNX_OPERANDS) {
    reject(fmt::format("the model's operators have more than {} operands in all", MAX_ONNX_OPERANDS));
  }
}

std::vector<int> Builder::add_node(GraphNode node, std::vector<TensorShape> const& outputs) {
  for (TensorShape const& shape : outputs) {
    node.outputs.push_back(add_tensor(shape, static_cast<int>(nodes_.size())));
  }
  return nodes_.emplace_back(std::move(node)).outputs;
}

int Builder::add_tensor(TensorShape const& shape, int producer) {
  tensors_.push_back({.shape = shape, .producer = producer});
  return static_cast<int>(tensors_.size() - 1);
}

Value Builder::get_whole(int tensor) const {
  GraphTensor const& whole = tensors_[tensor];
  return {whole.shape, Value::Kind::COMPUTED, nullptr, tensor, View{whole.shape.dims}, whole.name};
}

int Builder::materialize(Value const& value) {
  if (value.kind == Value::Kind::SHAPE_ONLY) {
    reject(fmt::format("reading the side output '{}' is not supported", value.name));
  }
  if (value.is_constant()) {
    if (auto const known = named_constants_.find(value.name); known != named_constants_.end()) {
      return known->second;
    }
    int const tensor = add_tensor(value.shape, NO_NODE);
    tensors_[tensor].name = value.name.empty() ? current_->name + ":constant" : value.name;
    if (value.values != nullptr && folded_elements_ < MAX_TOTAL_FOLDED_ELEMENTS) {
      tensors_[tensor].values = *value.values;
      folded_elements_ += std::ssize(*value.values);
    }
    if (!value.name.empty()) {
      named_constants_.emplace(value.name, tensor);
    }
    return tensor;
  }

  int tensor = value.base;
  std::string const name = value.covers.empty() ? current_->name + ":view" : std::string{value.covers.back()};
  for (View::Step const& step : value.view.get_steps()) {
    auto const [known, is_new] = views_.try_emplace({tensor, step});
    if (is_new) {
      Operator const op =
          step.is_transpose ? Operator{TransposeAttrs{step.values}} : Operator{ReshapeAttrs{step.values}};
      count_operands(2);
      known->second = add_node({name, NodeRole::OPERATOR, op, {tensor}},
                               {unwrap(get_output_shape(op, tensors_[tensor].shape))})[0];
    }
    tensor = known->second;
  }
  if (tensors_[tensor].name.empty()) {
    tensors_[tensor].name = value.name;
  }
  cover(tensor, value.covers);
  return tensor;
}

void Builder::cover(int tensor, std::vector<std::string_view> const& names) {
  for (std::string_view const name : names) {
    if (covered_.insert(name).second) {
      nodes_[tensors_[tensor].producer].covers.emplace_back(name);
    }
  }
}

Graph Builder::finish(Values const& outputs) {
  FileNode const last{"output"};
  begin(last);
  std::vector<int> results;
  for (Value const& output : outputs) {
    if (!output.is_constant()) {
      results.push_back(materialize(output));
    }
  }
  std::vector<bool> is_needed(tensors_.size());
  auto const is_kept = [&](GraphNode const& node) {
    return std::any_of(node.outputs.begin(), node.outputs.end(),
                       [&](int tensor) { return is_needed[tensor]; });
  };
  for (int const tensor : results) {
    is_needed[tensor] = true;
  }
  for (std::size_t node = nodes_.size(); node-- > 0;) {
    if (is_kept(nodes_[node])) {
      for (int const tensor : nodes_[node].inputs) {
        is_needed[tensor] = true;
      }
    }
  }

  Graph graph;
  std::vector<TensorId> ids(tensors_.size(), -1);
  auto const get_id = [&](int tensor) {
    if (GraphTensor& draft = tensors_[tensor]; ids[tensor] < 0) {
      std::string const name = graph.get_unused_node_name(graph.get_unused_tensor_name(draft.name));
      ids[tensor] = unwrap(draft.producer == NO_NODE
                               ? graph.add_constant(name, draft.shape, std::move(draft.values))
                               : graph.add_source(nodes_[draft.producer].role, name, draft.shape));
    }
    return ids[tensor];
  };
  for (GraphNode& node : nodes_) {
    if (is_weight(node.role) || !is_kept(node)) {
      continue;
    }
    if (node.role == NodeRole::INPUT) {
      get_id(node.outputs[0]);
      continue;
    }
    std::transform(node.inputs.begin(), node.inputs.end(), node.inputs.begin(), get_id);
    std::vector<std::string> names;
    for (int const tensor : node.outputs) {
      std::string const& name = tensors_[tensor].name;
      names.push_back(
          graph.get_unused_tensor_name(name.empty() ? fmt::format("{}:{}", node.name, tensor) : name));
    }

    std::vector<TensorId> const made = unwrap(graph.add_node(graph.get_unused_node_name(node.name), node.op,
                                                             node.inputs, names, std::move(node.covers)));
    for (std::size_t index = 0; index < made.size(); ++index) {
      ids[node.outputs[index]] = made[index];
    }
  }
  for (int const tensor : results) {
    TensorId const id = get_id(tensor);
    unwrap(graph.add_output(id, graph.get_unused_node_name(graph.tensors()[id].name + ":output")));
  }
  return graph;
}

}  // namespace shardwise::onnx_reader

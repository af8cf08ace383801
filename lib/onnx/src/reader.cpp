#include <fmt/format.h>

#include <shardwise/graph/recognize.h>

#include "rules.h"
#include "training.h"

namespace shardwise::onnx_reader {
namespace {

TensorShape get_source_shape(std::string_view kind, std::string const& name, FileTensor const& tensor) {
  try {
    return make_shape(tensor.dims, get_data_type(tensor.element_type));
  } catch (Refusal const& refusal) {
    reject(refusal.error.within(fmt::format("{} '{}'", kind, name)));
  }
}

/// Translates a prepared file's nodes in order.
class Reader {
 public:
  Reader(File const& file, OnnxOptions const& options) : file_(file), roles_(get_roles(file, options)) {
    read_names_.insert(file.outputs.begin(), file.outputs.end());
    for (FileNode const& node : file.nodes) {
      read_names_.insert(node.inputs.begin(), node.inputs.end());
      bodies_[node.loop].push_back(&node);
    }
    for (FileInput const& input : file.inputs) {
      TensorShape const shape = get_source_shape("input", input.name, input.tensor);
      values_[input.name] =
          shape.dims.contains(0) ? builder_.make_empty(shape) : add_source(input.name, shape);
      // Tokens and labels are never negative, and to allow for it would add a node to every lookup.
      builder_.signs.trust(values_[input.name]);
    }
  }

  OnnxModel read() {
    run(0, {});
    builder_.graph.begin_node({});
    for (std::string const& name : file_.outputs) {
      Value const& output = look_up(name);
      auto const sequence = builder_.sequences.find(output);
      Values const tensors = sequence != builder_.sequences.end() ? sequence->second : Values{output};
      count_sequence_entries(builder_, tensors);
      for (Value const& tensor : tensors) {
        if (!tensor.is_constant()) {
          unwrap(builder_.graph.add_output(tensor));
        }
      }
    }
    Graph graph = unwrap(builder_.graph.finish());
    graph.set_untrained(std::move(untrained_));
    return {std::move(graph), std::move(tensors_)};
  }

 private:
  /// The nodes of one loop's body, or with 0 the model's own.
  void run(int loop, Values const& body_inputs) {
    for (FileNode const* const node : bodies_[loop]) {
      if ((operands_ += 1 + std::ssize(node->inputs) + std::ssize(node->outputs)) > 4 * MAX_ONNX_OPERANDS) {
        reject_size(fmt::format("with its loops unrolled, the model has more than {} nodes and operands",
                                4 * MAX_ONNX_OPERANDS));
      }
      if (!runs(*node)) {
        skipped_.insert(node->outputs.begin(), node->outputs.end());
        continue;
      }
      try {
        builder_.graph.begin_node(node->name, node->module);
        bind(*node, node->type == BODY_INPUTS ? body_inputs : translate(*node));
      } catch (Refusal const& refusal) {
        Error error = refusal.error.within(fmt::format("node '{}' ({})", node->name, node->type));
        error.node = error.node && node->body != 0 ? error.node : node->name;
        reject(error);
      }
    }
  }

  /// A condition that is not known takes neither branch, and is refused at its If.
  bool runs(FileNode const& node) {
    if (node.guard.empty() || skipped_.contains(node.guard)) {
      return node.guard.empty();
    }
    Value const& guard = look_up(node.guard);
    return guard.values() != nullptr && *guard.values() == std::vector<double>{1};
  }

  Values translate(FileNode const& node) {
    if (node.type == "Constant" && node.outputs.size() == 1 && file_.stored.contains(node.outputs[0])) {
      return {look_up(node.outputs[0])};
    }
    auto const own_end =
        node.inputs.end() - (node.body != 0 ? std::ssize(node.find("body")->graph->outputs) : 0);
    std::vector<Value const*> inputs;
    for (std::string const& name : std::span{node.inputs.begin(), own_end}) {
      inputs.push_back(name.empty() || skipped_.contains(name) ? nullptr : &look_up(name));
    }
    auto const run_body = [&](Values const& body_inputs) {
      run(node.body, body_inputs);
      builder_.graph.begin_node(node.name, node.module);
      Values results;
      for (std::string const& name : std::span{own_end, node.inputs.end()}) {
        results.push_back(look_up(name));
      }
      return results;
    };
    Call const call{builder_, node, inputs, read_names_, run_body};
    Values outputs = find_rule(node.type)->translate(call);
    call.check_no_input_is_left();
    builder_.signs.follow(node, inputs, outputs);
    return outputs;
  }

  void bind(FileNode const& node, Values const& outputs) {
    if (outputs.size() < node.outputs.size()) {
      reject(fmt::format("it makes {} outputs, but {} are named", outputs.size(), node.outputs.size()));
    }
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      std::string const& name = node.outputs[index];
      if (name.empty()) {
        continue;
      }
      bool const is_listed =
          !file_.inner_names.contains(name) && !builder_.sequences.contains(outputs[index]);
      if (is_listed) {
        tensors_.push_back({name, outputs[index].shape()});
      }
      skipped_.erase(name);
      values_[name] = unwrap(builder_.graph.label(outputs[index], name, is_listed ? Names{name} : Names{}));
    }
  }

  Value add_source(std::string const& name, TensorShape const& shape) {
    Role const& role = roles_.at(name);
    if (!role.reason.empty()) {
      untrained_.push_back({name, shape, std::string{role.reason}});
    }
    return unwrap(role.source ? builder_.graph.add_source(*role.source, name, shape)
                              : builder_.graph.label(
                                    make_constant(builder_, file_.stored.at(name).tensor, name), name));
  }

  /// A stored tensor is added when it is first read.
  Value const& look_up(std::string const& name) {
    if (skipped_.contains(name)) {
      reject(fmt::format("'{}' is made in a branch that is not taken", name));
    }
    if (auto const known = values_.find(name); known != values_.end()) {
      return known->second;
    }
    auto const stored = file_.stored.find(name);
    if (stored == file_.stored.end()) {
      reject(fmt::format("'{}' is read before it is made", name));
    }
    FileTensor const& tensor = stored->second.tensor;
    Value const value = add_source(
        name, get_source_shape(stored->second.is_in_node ? "constant" : "initializer", name, tensor));
    if (!value.is_constant() && get_format(value.dtype()).kind == NumberKind::SIGNED &&
        !holds_negatives_.get(tensor)) {
      builder_.signs.trust(value);
    }
    return values_[name] = value;
  }

  File const& file_;
  std::map<std::string, Role> roles_;
  std::map<int, std::vector<FileNode const*>> bodies_;
  std::unordered_set<std::string_view> read_names_;
  Builder builder_;
  ValueMemo<bool> holds_negatives_{may_hold_negatives};
  std::unordered_map<std::string, Value> values_;
  std::unordered_set<std::string_view> skipped_;
  std::vector<NamedShape> tensors_;
  std::vector<UntrainedTensor> untrained_;
  std::int64_t operands_ = 0;
};

Parsed<reference::Tensor> load_piece(FileTensor const& tensor, Box const& piece) {
  reference::Tensor const whole{make_shape(tensor.dims, get_data_type(tensor.element_type)),
                                read_values(tensor, MAX_ONNX_CONSTANT_ELEMENTS)};
  if (std::ssize(whole.values) != get_num_elements(whole.shape)) {
    return failure(ErrorCode::UNREADABLE, "the file does not hold the values");
  }
  return reference::crop(whole, get_whole_box(whole.shape.dims), piece);
}

OnnxModel read_model(std::string_view bytes, OnnxOptions const& options) {
  File file = decode(bytes);
  inline_graphs(file);
  upgrade_nodes(file);
  check_supported(file);
  sort_nodes(file);
  store_constants(file);
  Names const lost = restore_pytorch_names(file);
  fill_in_sizes(file, options.dims);
  fuse_biases(file);
  OnnxModel model = Reader{file, options}.read();

  std::vector<UntrainedTensor> untrained = model.graph.untrained();
  for (std::string const& name : lost) {
    untrained.push_back({name, {{0}, DataType::F32}, "a parameter that the exporter dropped or fused"});
  }
  auto const load = [&](std::string const& key, Box const& piece) {
    return load_piece(file.stored.at(key).tensor, piece);
  };
  model.graph = unwrap(recognize_operators(model.graph, {.load = load}));
  model.graph.set_untrained(std::move(untrained));
  return model;
}

}  // namespace
}  // namespace shardwise::onnx_reader

namespace shardwise {

Parsed<OnnxModel> read_onnx(std::string_view bytes, OnnxOptions const& options) {
  try {
    return onnx_reader::read_model(bytes, options);
  } catch (onnx_reader::Refusal const& refusal) {
    return tl::unexpected{refusal.error};
  }
}

Parsed<void> check_something_trains(Graph const& graph) {
  std::vector<std::string_view> candidates;
  for (GraphNode const& node : graph.nodes()) {
    if (node.role == NodeRole::WEIGHT) {
      return {};
    }
    if (node.role == NodeRole::INPUT && is_floating(graph.tensors()[node.outputs[0]].shape.dtype)) {
      candidates.emplace_back(node.name);
    }
  }
  for (UntrainedTensor const& tensor : graph.untrained()) {
    if (is_floating(tensor.shape.dtype) && !tensor.shape.dims.contains(0)) {
      candidates.emplace_back(tensor.name);
    }
  }
  constexpr std::size_t SHOWN = 6;
  std::string listed = fmt::format(
      " among {}", fmt::join(std::span{candidates}.first(std::min(SHOWN, candidates.size())), ", "));
  listed += candidates.size() > SHOWN ? fmt::format(" and {} more", candidates.size() - SHOWN) : "";
  return failure(ErrorCode::INVALID_ATTRS,
                 fmt::format("nothing in the model trains, so a step has no backward pass. If its weights "
                             "are{}, name them with --trainable",
                             candidates.empty() ? " inputs or constants" : listed));
}

}  // namespace shardwise

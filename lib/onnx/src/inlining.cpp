#include <fmt/format.h>

#include <unordered_map>

#include <shardwise/graph/onnx.h>

#include "file.h"

namespace shardwise::onnx_reader {
namespace {

/// Functions that call each other multiply their nodes, and with them their names and attributes.
constexpr std::size_t MAX_INLINED_BYTES = std::size_t{1} << 28;

/// Where a graph's nodes go.
struct Scope {
  Scope const* outer = nullptr;  ///< Whose tensors it can read.
  std::int64_t opset = 0;
  int depth = 0;
  std::string guard{};
  int loop = 0;
  FileNode const* call = nullptr;  ///< Of the function that it is in, with its defaults added.
  /// The new names of what it defines, since two graphs may use the same.
  std::unordered_map<std::string, std::string> names{};

  Scope nest() const { return {this, opset, depth + 1, guard, loop, call}; }

  std::string rename(std::string const& name) const {
    for (Scope const* scope = this; scope != nullptr; scope = scope->outer) {
      if (auto const found = scope->names.find(name); found != scope->names.end()) {
        return found->second;
      }
    }
    return name;
  }
};

std::size_t count_bytes(Attribute const& attribute) {
  std::size_t const numbers = (attribute.integers ? attribute.integers->size() : 0) +
                              (attribute.floats ? attribute.floats->size() : 0) +
                              (attribute.texts ? attribute.texts->size() : 0) +
                              (attribute.tensor ? attribute.tensor->dims.size() : 0);
  return sizeof attribute + attribute.name.size() + numbers * sizeof(std::int64_t);
}

class Inliner {
 public:
  explicit Inliner(File& file) : file_(file) {}

  void add(FileNode node, Scope const& scope) {
    for (Names* const names : {&node.inputs, &node.outputs}) {
      for (std::string& name : *names) {
        name = scope.rename(name);
        spend(sizeof(std::string) + name.size());
      }
    }
    node.opset = scope.opset;
    node.guard = scope.guard;
    node.loop = scope.loop;
    if (scope.call != nullptr) {
      node.name = (scope.call->name + '/' + node.name).substr(0, MAX_ONNX_NAME_BYTES);
      node.scopes = node.scopes.empty() ? scope.call->scopes : node.scopes;
      node.torch_call = scope.call->torch_call;
    }
    spend(sizeof node + node.name.size() + node.type.size());
    resolve_references(node, scope.call);
    if (auto const function = file_.functions.find(node.type); function != file_.functions.end()) {
      add_call(std::move(node), function->second, scope);
      return;
    }
    if (node.type == "If") {
      add_branch(node, "then_branch", scope);
      add_branch(node, "else_branch", scope);
    } else if (node.is_one_of({"Loop", "Scan"})) {
      add_body(node, scope);
    }
    append(std::move(node));
  }

 private:
  void spend(std::size_t bytes) {
    if ((bytes_ += bytes) > MAX_INLINED_BYTES) {
      reject_size(fmt::format("the model's nodes take more than {} bytes, with its functions written out",
                              MAX_INLINED_BYTES));
    }
  }

  void append(FileNode node) {
    outputs_ += std::ssize(node.outputs);
    if (file_.nodes.size() == MAX_GRAPH_NODES || outputs_ > MAX_ONNX_OPERANDS) {
      reject_size(
          fmt::format("a model has at most {} nodes and {} node outputs, with its functions written out",
                      MAX_GRAPH_NODES, MAX_ONNX_OPERANDS));
    }
    file_.nodes.push_back(std::move(node));
  }

  /// A node of ours, which runs wherever `beside` does.
  void append_beside(FileNode const& beside, std::string_view type, Names inputs, Names outputs) {
    append({beside.name,
            std::string{type},
            std::move(inputs),
            std::move(outputs),
            {},
            LAST_ONNX_OPSET,
            beside.guard,
            beside.loop});
  }

  /// An attribute that the caller does not give is left out.
  void resolve_references(FileNode& node, FileNode const* call) {
    std::vector<Attribute> resolved;
    for (Attribute const& attribute : node.attributes) {
      Attribute const* const given = attribute.reference.empty() ? &attribute
                                     : call != nullptr           ? call->find(attribute.reference)
                                                                 : nullptr;
      if (given != nullptr) {
        spend(count_bytes(*given));
        resolved.emplace_back(*given).name = attribute.name;
      }
    }
    node.attributes = std::move(resolved);
  }

  std::string const& define(Scope& scope, std::string const& name, std::string const& suffix) {
    auto const [entry, is_new] = scope.names.emplace(name, name.empty() ? "" : name + suffix);
    if (is_new) {
      spend(sizeof(std::string) + 3 * name.size());
      file_.inner_names.insert(entry->second);
    }
    return entry->second;
  }

  /// Returns the new names of its outputs.
  Names add_graph(FileGraph const& graph, Scope& scope, std::string const& suffix) {
    if (scope.depth > MAX_ONNX_NESTING) {
      reject_size(fmt::format(
          "the model is nested too deeply: more than {} graphs and calls of functions in one another",
          MAX_ONNX_NESTING));
    }
    for (auto const& [own, stored] : graph.stored) {
      spend(sizeof stored + stored.tensor.dims.size() * sizeof(std::int64_t));
      if (std::string const& name = define(scope, own, suffix); !file_.stored.emplace(name, stored).second) {
        reject(fmt::format("two initializers are named '{}'", name));
      }
    }
    for (FileNode const& node : graph.nodes) {
      for (std::string const& output : node.outputs) {
        define(scope, output, suffix);
      }
    }
    for (FileNode const& node : graph.nodes) {
      add(node, scope);
    }
    Names outputs;
    for (std::string const& output : graph.outputs) {
      spend(sizeof(std::string) + outputs.emplace_back(scope.rename(output)).size());
    }
    return outputs;
  }

  void add_call(FileNode call, Function const& function, Scope const& outer) {
    FileGraph const& graph = function.graph;
    if (call.inputs.size() > graph.parameters.size() || call.outputs.size() > graph.outputs.size()) {
      reject(fmt::format("node '{}' ({}): the function has only {} inputs and {} outputs", call.name,
                         call.type, graph.parameters.size(), graph.outputs.size()));
    }
    for (Attribute const& fallback : function.defaults) {
      spend(count_bytes(fallback));
      call.attributes.push_back(fallback);
    }
    Scope scope{nullptr,         function.opset != 0 ? function.opset : outer.opset,
                outer.depth + 1, outer.guard,
                outer.loop,      &call};
    for (std::size_t index = 0; index < graph.parameters.size(); ++index) {
      spend(sizeof(std::string) + graph.parameters[index].size());
      scope.names[graph.parameters[index]] = index < call.inputs.size() ? call.inputs[index] : "";
    }
    for (std::size_t index = 0; index < call.outputs.size(); ++index) {
      if (!call.outputs[index].empty()) {
        scope.names.emplace(graph.outputs[index], call.outputs[index]);
      }
    }
    Names const results = add_graph(graph, scope, fmt::format("@call{}", graphs_++));
    // A function may give back an input, or one tensor twice.
    for (std::size_t index = 0; index < call.outputs.size(); ++index) {
      if (!call.outputs[index].empty() && results[index] != call.outputs[index]) {
        append_beside(call, "Identity", {results[index]}, {call.outputs[index]});
      }
    }
  }

  void add_branch(FileNode& choice, std::string_view name, Scope const& outer) {
    bool const is_first = name == "then_branch";
    Attribute const* const given = choice.find(name);
    if (given == nullptr || given->graph == nullptr || !given->graph->parameters.empty() ||
        given->graph->outputs.size() != choice.outputs.size() || (is_first && choice.inputs.size() != 1)) {
      reject(fmt::format("node '{}' (If): it needs one condition, and a {} with no inputs and {} outputs",
                         choice.name, name, choice.outputs.size()));
    }
    Scope scope = outer.nest();
    scope.guard = fmt::format("@branch{}", graphs_++);
    file_.inner_names.insert(scope.guard);
    append_beside(choice, is_first ? "Identity" : "Not", {choice.inputs[0]}, {scope.guard});
    for (std::string& output : add_graph(*given->graph, scope, scope.guard)) {
      choice.inputs.push_back(std::move(output));
    }
  }

  void add_body(FileNode& loop, Scope const& outer) {
    Attribute const* const given = loop.find("body");
    if (given == nullptr || given->graph == nullptr ||
        given->graph->parameters.size() != loop.inputs.size()) {
      reject(fmt::format("node '{}' ({}): it needs a body with {} inputs", loop.name, loop.type,
                         loop.inputs.size()));
    }
    Scope scope = outer.nest();
    scope.loop = loop.body = ++graphs_;
    std::string const suffix = fmt::format("@loop{}", scope.loop);
    Names parameters;
    for (std::string const& parameter : given->graph->parameters) {
      parameters.push_back(define(scope, parameter, suffix));
    }
    append_beside(loop, BODY_INPUTS, loop.inputs, std::move(parameters));
    file_.nodes.back().loop = scope.loop;
    for (std::string& output : add_graph(*given->graph, scope, suffix)) {
      loop.inputs.push_back(std::move(output));
    }
  }

  File& file_;
  int graphs_ = 0;
  std::int64_t outputs_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

void inline_graphs(File& file) {
  std::vector<FileNode> nodes;
  nodes.swap(file.nodes);
  Inliner inliner{file};
  for (FileNode& node : nodes) {
    inliner.add(std::move(node), {.opset = file.opset});
  }
}

}  // namespace shardwise::onnx_reader

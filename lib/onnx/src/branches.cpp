#include <fmt/format.h>

#include <unordered_map>

#include <shardwise/graph/onnx.h>

#include "file.h"

namespace shardwise::onnx_reader {
namespace {

/// The new names of what one branch defines. Two branches may use the same names.
struct Scope {
  Scope const* outer = nullptr;
  std::unordered_map<std::string, std::string> names{};

  void rename(std::string& name) const {
    for (Scope const* scope = this; scope != nullptr; scope = scope->outer) {
      if (auto const found = scope->names.find(name); found != scope->names.end()) {
        name = found->second;
        return;
      }
    }
  }
};

class Inliner {
 public:
  explicit Inliner(File& file) : file_(file) {}

  void add(FileNode node, Scope const& scope, std::string const& guard) {
    for (auto* const names : {&node.inputs, &node.outputs}) {
      for (std::string& name : *names) {
        scope.rename(name);
      }
    }
    node.guard = guard;
    node.is_inner = !guard.empty();
    if (node.type == "If") {
      add_branch(node, "then_branch", scope);
      add_branch(node, "else_branch", scope);
    }
    append(std::move(node));
  }

 private:
  void append(FileNode node) {
    outputs_ += std::ssize(node.outputs);
    if (file_.nodes.size() == MAX_GRAPH_NODES || outputs_ > MAX_ONNX_OPERANDS) {
      reject_size(
          fmt::format("a model has at most {} nodes and {} node outputs, those of its branches included",
                      MAX_GRAPH_NODES, MAX_ONNX_OPERANDS));
    }
    file_.nodes.push_back(std::move(node));
  }

  void add_branch(FileNode& choice, std::string_view name, Scope const& outer) {
    bool const is_first = name == "then_branch";
    auto const given = std::find_if(choice.attributes.begin(), choice.attributes.end(),
                                    [&](Attribute const& attribute) { return attribute.name == name; });
    if (given == choice.attributes.end() || given->graph == nullptr || !given->graph->inputs.empty() ||
        given->graph->outputs.size() != choice.outputs.size() || (is_first && choice.inputs.size() != 1)) {
      reject(fmt::format("node '{}' (If): it needs one condition, and a {} with no inputs and {} outputs",
                         choice.name, name, choice.outputs.size()));
    }
    File branch = std::move(*given->graph);
    std::string const guard = fmt::format("@branch{}", branches_++);
    append({choice.name, is_first ? "Identity" : "Not", {choice.inputs[0]}, {guard}, {}, choice.guard, true});

    Scope scope{&outer};
    for (auto& [own, tensor] : branch.initializers) {
      if (!file_.initializers.emplace(scope.names[own] = own + guard, std::move(tensor)).second) {
        reject(fmt::format("two initializers are named '{}'", own + guard));
      }
    }
    for (FileNode const& node : branch.nodes) {
      for (std::string const& output : node.outputs) {
        scope.names[output] = output.empty() ? "" : output + guard;
      }
    }
    for (FileNode& node : branch.nodes) {
      add(std::move(node), scope, guard);
    }
    for (std::string& output : branch.outputs) {
      scope.rename(output);
      choice.inputs.push_back(std::move(output));
    }
  }

  File& file_;
  int branches_ = 0;
  std::int64_t outputs_ = 0;
};

}  // namespace

void inline_branches(File& file) {
  std::vector<FileNode> nodes;
  nodes.swap(file.nodes);
  Inliner inliner{file};
  for (FileNode& node : nodes) {
    inliner.add(std::move(node), {}, {});
  }
}

}  // namespace shardwise::onnx_reader

#include <fmt/format.h>

#include <unordered_map>
#include <unordered_set>

#include "file.h"

namespace shardwise::onnx_reader {
namespace {

/// The most that any reader makes of a tensor. Exporters store equal initializers once, so one tensor can be
/// both a statistic and a weight.
enum class Use : std::uint8_t { TABLE, STATISTIC, OPERAND, PARAMETER };

bool is_one_of(std::string_view type, std::initializer_list<std::string_view> types) {
  return std::find(types.begin(), types.end(), type) != types.end();
}

bool is_float(std::int64_t element_type) {
  return is_floating(find_data_type(element_type).value_or(DataType::BOOL));
}

/// The tensors that depend on the values of a float input or of a float matrix. Tables and sizes do not: they
/// come from shapes, positions and vectors.
std::unordered_set<std::string_view> find_activations(File const& file) {
  std::unordered_set<std::string_view> activations;
  for (FileInput const& input : file.inputs) {
    if (is_float(input.tensor.element_type)) {
      activations.insert(input.name);
    }
  }
  for (auto const& [name, tensor] : file.initializers) {
    auto const is_long = [](std::int64_t size) { return size > 1; };
    if (is_float(tensor.element_type) && std::count_if(tensor.dims.begin(), tensor.dims.end(), is_long) > 1) {
      activations.insert(name);
    }
  }
  for (FileNode const& node : file.nodes) {
    // CastLike reads only the type of its second input.
    std::size_t const read = is_one_of(node.type, {"Shape", "Size"}) ? 0
                             : node.type == "CastLike"               ? 1
                                                                     : node.inputs.size();
    for (std::size_t index = 0; index < std::min(read, node.inputs.size()); ++index) {
      if (!node.inputs[index].empty() && activations.contains(node.inputs[index])) {
        activations.insert(node.outputs.begin(), node.outputs.end());
        break;
      }
    }
  }
  return activations;
}

/// Whether an input tells the operator how to work, as scales and the weights of classes do, or is filled in.
bool is_setting(std::string_view type, std::size_t index) {
  return index == 0 ? type.starts_with("Scatter")
                    : type == "Resize" || type == "OneHot" || type.ends_with("Loss");
}

bool casts_to_integers(FileNode const& node) {
  return node.type == "Cast" &&
         std::any_of(node.attributes.begin(), node.attributes.end(), [](Attribute const& to) {
           return to.name == "to" && to.integers && to.integers->size() == 1 &&
                  !is_float(to.integers->front());
         });
}

std::unordered_map<std::string_view, Use> find_uses(File const& file) {
  std::unordered_set<std::string_view> const activations = find_activations(file);
  std::unordered_map<std::string_view, Use> uses;
  for (std::string const& output : file.outputs) {
    uses[output] = Use::OPERAND;
  }
  for (std::size_t place = file.nodes.size(); place-- > 0;) {
    FileNode const& node = file.nodes[place];
    bool const rearranges = is_one_of(node.type, {"Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze",
                                                  "Expand", "Concat", "Slice", "Cast"});
    // Angles of a rotary table, or a mask held as floats.
    bool const reads_table = is_one_of(node.type, {"Sin", "Cos", "Equal", "Less", "LessOrEqual", "Greater",
                                                   "GreaterOrEqual", "Shape", "Size"});
    bool const is_layer =
        is_one_of(node.type, {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul", "PRelu"}) ||
        node.type.ends_with("Normalization");
    // A rotary table's frequencies times the positions, or scales times a shape.
    bool const makes_table = node.outputs.size() == 1 && !activations.contains(node.outputs[0]) &&
                             (uses[node.outputs[0]] == Use::TABLE || casts_to_integers(node));
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      Use use = is_layer ? Use::PARAMETER : Use::OPERAND;
      if (reads_table || makes_table || is_setting(node.type, index)) {
        use = Use::TABLE;
      } else if (rearranges && !node.outputs.empty()) {
        use = uses[node.outputs[0]];
      } else if (node.type == "BatchNormalization" && index >= 3) {
        use = Use::STATISTIC;
      }
      Use& most = uses[node.inputs[index]];
      most = std::max(most, use);
    }
  }
  return uses;
}

void freeze(std::map<std::string, InitializerRole>& roles, std::string const& pattern) {
  bool const is_prefix = pattern.ends_with('*');
  std::string const start = pattern.substr(0, pattern.size() - (is_prefix ? 1 : 0));
  auto const matches = [&](auto entry) {
    return entry != roles.end() && (is_prefix ? entry->first.starts_with(start) : entry->first == start);
  };
  auto entry = roles.lower_bound(start);
  if (!matches(entry)) {
    reject_attribute(fmt::format("--frozen {} matches no initializer of the model", pattern));
  }
  for (; matches(entry); ++entry) {
    if (entry->second == InitializerRole::WEIGHT) {
      entry->second = InitializerRole::FROZEN_WEIGHT;
    }
  }
}

}  // namespace

std::map<std::string, InitializerRole> get_initializer_roles(File const& file,
                                                             std::vector<std::string> const& frozen) {
  using enum InitializerRole;
  std::unordered_map<std::string_view, Use> uses = find_uses(file);
  std::map<std::string, InitializerRole> roles;
  for (auto const& [name, tensor] : file.initializers) {
    Use const use = uses[name];
    bool const is_empty = std::find(tensor.dims.begin(), tensor.dims.end(), 0) != tensor.dims.end();
    // Exporters also write scalars as [1], which is a weight only where a layer takes it.
    bool const is_scalar =
        tensor.dims.empty() || (use == Use::OPERAND && tensor.dims == Integers(tensor.dims.size(), 1));
    bool const is_constant = use == Use::TABLE || is_scalar || is_empty || !is_float(tensor.element_type);
    roles[name] = is_constant ? CONSTANT : use == Use::STATISTIC ? FROZEN_WEIGHT : WEIGHT;
  }
  for (std::string const& pattern : frozen) {
    freeze(roles, pattern);
  }
  return roles;
}

}  // namespace shardwise::onnx_reader

#include <fmt/format.h>

#include "rules.h"

namespace shardwise::onnx_reader {
namespace {

/// Only a Constant's may be long, since a loop reads the attributes of its nodes in every round.
bool is_too_long(Attribute const& attribute) {
  auto const is_long_list = [](auto const& list) { return list && list->size() > MAX_NODE_OPERANDS; };
  auto const is_long_text = [](std::string_view text) { return text.size() > MAX_ONNX_NAME_BYTES; };
  return is_long_list(attribute.integers) || is_long_list(attribute.floats) ||
         is_long_list(attribute.texts) ||
         (attribute.texts && std::any_of(attribute.texts->begin(), attribute.texts->end(), is_long_text)) ||
         (attribute.tensor && attribute.tensor->dims.size() > MAX_NODE_OPERANDS);
}

/// Empty if the rule understands the attribute, or else how to name it.
std::string find_unsupported(Rule const& rule, Attribute const& attribute) {
  if (rule.type != "Constant" && is_too_long(attribute)) {
    return fmt::format("more than {} values or bytes in {}", MAX_NODE_OPERANDS, attribute.name);
  }
  std::string const known = fmt::format(" {} ", rule.attributes);
  if (known.find(' ' + attribute.name + ' ') != std::string::npos) {
    return {};
  }
  std::size_t const at = known.find(' ' + attribute.name + '=');
  if (at == std::string::npos) {
    return "the attribute " + attribute.name;
  }
  std::size_t const first = known.find('=', at) + 1;
  std::string const allowed = '|' + known.substr(first, known.find(' ', first) - first) + '|';
  bool const is_number = attribute.integers && attribute.integers->size() == 1;
  std::string const value =
      is_number
          ? std::to_string(attribute.integers->front())
          : std::string{attribute.texts && attribute.texts->size() == 1 ? attribute.texts->front() : ""};
  bool const is_allowed =
      value.find('|') == std::string::npos && allowed.find('|' + value + '|') != std::string::npos;
  return is_allowed ? "" : fmt::format("{}={:.40}", attribute.name, value);
}

}  // namespace

Rule const* find_rule(std::string_view type) {
  static std::unordered_map<std::string_view, Rule const*> const by_type = [] {
    std::unordered_map<std::string_view, Rule const*> all;
    for (auto const rules :
         {get_attention_rules(), get_constant_rules(), get_control_rules(), get_einsum_rules(),
          get_elementwise_rules(), get_index_rules(), get_layer_rules(), get_loss_rules(),
          get_movement_rules(), get_norm_rules(), get_opaque_rules(), get_quantisation_rules(),
          get_random_rules(), get_recurrent_rules(), get_reduction_rules(), get_resize_rules(),
          get_sequence_rules(), get_window_rules()}) {
      for (Rule const& rule : rules) {
        all.emplace(rule.type, &rule);
      }
    }
    return all;
  }();
  auto const found = by_type.find(type);
  return found != by_type.end() ? found->second : nullptr;
}

void check_supported(File const& file) {
  std::map<std::string, std::string> nodes_by_cause;
  for (FileNode const& node : file.nodes) {
    if (node.type == BODY_INPUTS) {
      continue;
    }
    Rule const* const rule = find_rule(node.type);
    std::string attribute;
    for (std::size_t index = 0; rule != nullptr && attribute.empty() && index < node.attributes.size();
         ++index) {
      attribute = find_unsupported(*rule, node.attributes[index]);
    }
    if (rule == nullptr || !attribute.empty()) {
      std::string& names = nodes_by_cause[rule == nullptr ? node.type : node.type + " with " + attribute];
      names += fmt::format("{}'{}'", names.empty() ? "" : ", ", node.name);
    }
  }
  if (!nodes_by_cause.empty()) {
    std::string message = "these nodes are not supported:";
    for (auto const& [cause, names] : nodes_by_cause) {
      message += fmt::format("\n  {}: {}", cause, names);
    }
    reject(message);
  }
}

}  // namespace shardwise::onnx_reader

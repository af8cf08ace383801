#include <fmt/format.h>

#include <shardwise/graph/onnx.h>

#include "file.h"

// Every change of an operator's meaning between `FIRST_ONNX_OPSET` and `LAST_ONNX_OPSET` is either undone
// here, or met by a rule that asks for `Call::opset`. Read the new versions before raising the last.

namespace shardwise::onnx_reader {
namespace {

/// An attribute that became an input.
struct MovedAttribute {
  std::string_view type;  ///< A final `*` stands for any ending.
  std::int64_t since;
  std::string_view name;
  std::size_t input;
  bool is_scalar = false;
};

constexpr std::array MOVED_ATTRIBUTES{
    MovedAttribute{"Clip", 11, "min", 1, true}, MovedAttribute{"Clip", 11, "max", 2, true},
    MovedAttribute{"DFT", 20, "axis", 2, true}, MovedAttribute{"Dropout", 12, "ratio", 1, true},
    MovedAttribute{"Pad", 11, "pads", 1},       MovedAttribute{"Pad", 11, "value", 2, true},
    MovedAttribute{"Reduce*", 18, "axes", 1},   MovedAttribute{"Slice", 10, "starts", 1},
    MovedAttribute{"Slice", 10, "ends", 2},     MovedAttribute{"Slice", 10, "axes", 3},
    MovedAttribute{"Split", 13, "split", 1},    MovedAttribute{"Squeeze", 13, "axes", 1},
    MovedAttribute{"TopK", 10, "k", 1},         MovedAttribute{"Unsqueeze", 13, "axes", 1},
    MovedAttribute{"Upsample", 9, "scales", 1},
};

/// An attribute whose default was another, or which came with a default that changed the operator.
struct OldDefault {
  std::string_view type;
  std::int64_t until;
  Attribute value;
};

std::vector<OldDefault> get_old_defaults() {
  auto const text = [](char const* name, std::string_view value) {
    return Attribute{.name = name, .texts = {{value}}};
  };
  auto const number = [](char const* name, double value) {
    return Attribute{.name = name, .floats = std::vector{value}};
  };
  Attribute const second_axis{.name = "axis", .integers = Integers{1}};
  return {{"DFT", 20, second_axis},
          {"HammingWindow", 29, number("alpha", 25.0 / 46)},
          {"HammingWindow", 29, number("beta", 21.0 / 46)},
          {"Hardmax", 13, second_axis},
          {"LogSoftmax", 13, second_axis},
          {"Resize", 11, text("coordinate_transformation_mode", "asymmetric")},
          {"RoiAlign", 16, text("coordinate_transformation_mode", "output_half_pixel")},
          {"Softmax", 13, second_axis}};
}

void move_attributes(File& file, FileNode& node) {
  for (MovedAttribute const& moved : MOVED_ATTRIBUTES) {
    bool const is_meant = moved.type.ends_with('*')
                              ? node.type.starts_with(moved.type.substr(0, moved.type.size() - 1))
                              : node.type == moved.type;
    Attribute const* const given = is_meant && node.opset < moved.since ? node.find(moved.name) : nullptr;
    std::optional<FileTensor> tensor = given != nullptr ? to_tensor(*given, moved.is_scalar) : std::nullopt;
    // An attribute that stays is refused with all others that no rule understands.
    if (!tensor || (moved.input < node.inputs.size() && !node.inputs[moved.input].empty())) {
      continue;
    }
    std::string const name = fmt::format("{}@{}", moved.name, file.stored.size());
    if (file.stored.emplace(name, StoredTensor{std::move(*tensor), true}).second) {
      node.inputs.resize(std::max(node.inputs.size(), moved.input + 1));
      node.inputs[moved.input] = name;
      node.attributes.erase(node.attributes.begin() + (given - node.attributes.data()));
    }
  }
}

void check_opset(std::int64_t opset) {
  if (opset < FIRST_ONNX_OPSET || opset > LAST_ONNX_OPSET) {
    reject(
        fmt::format("the model has opset {}, whose operators may mean something else; export it with an "
                    "opset_version from {} to {}",
                    opset, FIRST_ONNX_OPSET, LAST_ONNX_OPSET));
  }
}

}  // namespace

void upgrade_nodes(File& file) {
  std::vector<OldDefault> const old_defaults = get_old_defaults();
  for (FileNode& node : file.nodes) {
    // Another domain has its own versions.
    if (node.type.find('.') == std::string::npos) {
      check_opset(node.opset);
    }
    bool const is_old_resize = node.type == "Upsample" || (node.type == "Resize" && node.opset < 11);
    if (node.type == "Upsample") {
      move_attributes(file, node);
      node.type = "Resize";
      node.opset = 10;
    } else if (node.type == "Scatter") {
      node.type = "ScatterElements";
    }
    if (is_old_resize && !node.inputs.empty()) {
      node.inputs.insert(node.inputs.begin() + 1, "");
    }
    for (OldDefault const& old : old_defaults) {
      if (node.type == old.type && node.opset < old.until && node.find(old.value.name) == nullptr) {
        node.attributes.push_back(old.value);
      }
    }
    move_attributes(file, node);
  }
}

}  // namespace shardwise::onnx_reader

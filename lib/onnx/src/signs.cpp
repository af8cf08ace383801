#include "signs.h"

namespace shardwise::onnx_reader {

bool Signs::may_be_negative(GraphValue const& value) const {
  if (std::vector<double> const* const values = value.values()) {
    return std::any_of(values->begin(), values->end(), [](double element) { return element < 0; });
  }
  // What stands for a sequence is a float, so its entries count as signed too.
  NumberKind const kind = get_format(value.dtype()).kind;
  return kind == NumberKind::FLOATING || (kind == NumberKind::SIGNED && !trusted_.contains(value));
}

void Signs::trust(GraphValue const& value) {
  if (get_format(value.dtype()).kind == NumberKind::SIGNED && !value.is_constant()) {
    trusted_.insert(value);
  }
}

void Signs::follow(FileNode const& node, std::span<GraphValue const* const> inputs,
                   GraphValues const& outputs) {
  // The other inputs of these are sizes, axes and positions.
  bool const reads_first =
      node.type.starts_with("Reduce") || node.type.starts_with("Gather") ||
      node.is_one_of({"Reshape", "Slice", "Expand", "Squeeze", "Unsqueeze", "Split", "Tile", "CumSum"});
  std::span const data = inputs.first(std::min(inputs.size(), reads_first ? 1 : inputs.size()));
  bool const is_signed =
      node.is_one_of({"Sub", "Neg", "BitwiseNot", "MatMulInteger", "ConvInteger", "Loop", "Scan"}) ||
      (!node.is_one_of({"ArgMax", "ArgMin", "Abs", "Multinomial"}) &&
       std::any_of(data.begin(), data.end(),
                   [&](GraphValue const* input) { return input != nullptr && may_be_negative(*input); }));
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    bool const holds_positions = index == 1 && node.is_one_of({"TopK", "MaxPool"});
    if (!is_signed || holds_positions) {
      trust(outputs[index]);
    }
  }
}

}  // namespace shardwise::onnx_reader

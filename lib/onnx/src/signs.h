#pragma once

#include <span>

#include <shardwise/graph/builder.h>

#include "file.h"

namespace shardwise::onnx_reader {

/// Which integers may be negative. ONNX counts such indices from the end, and the library's operators take
/// none. Any may be, unless it is known not to be.
class Signs {
 public:
  bool may_be_negative(GraphValue const& value) const;

  /// Notes that it holds nothing below 0.
  void trust(GraphValue const& value);
  /// `inputs` has a null for each that the node leaves out.
  void follow(FileNode const& node, std::span<GraphValue const* const> inputs, GraphValues const& outputs);

 private:
  std::unordered_set<GraphValue> trusted_;
};

}  // namespace shardwise::onnx_reader

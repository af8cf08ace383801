#pragma once

#include <shardwise/graph/onnx.h>

#include "framework/command.h"

namespace shardwise::cli {

/// What the commands that read an ONNX model share.
struct ModelArguments {
  std::string file;
  std::vector<std::string> dims;
  std::vector<std::string> frozen;
  bool json = false;

  /// All but `--frozen`, which matters only to a plan.
  std::vector<Option> options();

  /// The error names the file.
  Parsed<OnnxModel> read() const;
};

}  // namespace shardwise::cli

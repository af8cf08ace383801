#pragma once

#include <shardwise/reference/tensor.h>
#include <shardwise/targets/mlir.h>

#include "helpers/programs.h"

// mlir-opt and mlir-runner, from the prefix SHARDWISE_MLIR_PREFIX or else from PATH. Without them, or with a
// version before 21, the first call ends the program with the status that CTest reports as a skip.

namespace shardwise::test {

/// Parses and verifies a module; for TOSA, also against the profiles and the level 8K of its specification.
ProgramResult verify_mlir(targets::MlirDialect dialect, std::string const& module);

struct MlirCall {
  std::vector<Operator> steps;
  reference::Tensor input;
};

/// Emits each call's steps, verifies and compiles them all as one module, and runs them.
std::vector<reference::Tensor> run_mlir(targets::MlirDialect dialect, std::vector<MlirCall> const& calls);

}  // namespace shardwise::test

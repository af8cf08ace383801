#pragma once

#include <shardwise/targets/lowering.h>

namespace shardwise::targets {

/// One `func.func` that runs the steps of a lowering on a tensor of shape `input`, for MLIR 21 or later.
/// MLIR's integers have no sign, so u8 is written as i8. As in any lowering, a cast to an integer must get
/// whole numbers that fit. The error names a step that the dialect lacks.
Parsed<std::string> emit_mlir(MlirDialect dialect, std::span<Operator const> steps, TensorShape const& input,
                              std::string_view function_name = "pool");

/// `@pool`; or if the pieces differ, `@pool_<first task>` for each.
Parsed<std::string> emit_mlir(MlirDialect dialect, ParallelLowering const& lowering);

}  // namespace shardwise::targets

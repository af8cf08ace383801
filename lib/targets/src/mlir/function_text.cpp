#include "mlir/function_text.h"

#include <cmath>
#include <limits>

#include <shardwise/targets/mlir.h>

#include "checker.h"

namespace shardwise::targets {
namespace {

/// MLIR spells an infinity only as its bits: the sign, and an exponent of all ones.
std::string to_infinity_literal(bool is_negative, DataType dtype) {
  NumberFormat const format = get_format(dtype);
  std::uint64_t const sign = std::uint64_t{1} << (format.bits - 1);
  std::uint64_t const exponent = sign - (std::uint64_t{1} << (format.significant_bits - 1));
  return fmt::format("0x{:X}", is_negative ? sign | exponent : exponent);
}

/// Both dialects' pads only add a constant.
bool is_other_pad(Operator const& step) {
  auto const* const pad = std::get_if<PadAttrs>(&step);
  return pad != nullptr && (pad->mode != PadMode::CONSTANT ||
                            std::any_of(pad->padding.begin(), pad->padding.end(), [](Padding padding) {
                              return std::min(padding.before, padding.after) < 0;
                            }));
}

bool is_identifier(std::string_view name) {
  constexpr std::string_view LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  return !name.empty() && name.find_first_not_of(LETTERS) == std::string_view::npos &&
         (name[0] < '0' || name[0] > '9');
}

}  // namespace

std::string FunctionText::add_formatted(std::string const& operation) {
  std::string name = fmt::format("%{}", value_count_++);
  text_ += fmt::format("  {} = {}\n", name, operation);
  return name;
}

std::string_view to_mlir(DataType dtype) {
  return to_string(dtype == DataType::U8 ? DataType::I8 : dtype);
}

std::string to_mlir(TensorShape const& shape) {
  return fmt::format("tensor<{}x{}>", join(shape.dims, "x"), to_mlir(shape.dtype));
}

std::string to_literal(double value, DataType dtype) {
  if (is_integer(dtype)) {
    if (dtype == DataType::I64 && value >= 0x1p63) {
      return std::to_string(std::numeric_limits<std::int64_t>::max());
    }
    Interval const range = get_value_range(dtype);
    return std::to_string(static_cast<std::int64_t>(std::clamp(value, range.lowest, range.highest)));
  }
  if (std::isinf(value)) {
    return to_infinity_literal(value < 0, dtype);
  }
  std::string text = fmt::format("{}", value);
  return text.find('.') == std::string::npos ? text.insert(std::min(text.find('e'), text.size()), ".0")
                                             : text;
}

std::string join(std::span<std::int64_t const> numbers, std::string_view separator) {
  std::string text;
  for (std::int64_t const number : numbers) {
    text += fmt::format("{}{}", text.empty() ? "" : separator, number);
  }
  return text;
}

SliceGeometry get_slice_geometry(SliceAttrs const& slice, TensorShape const& input) {
  int const dim = static_cast<int>(slice.dim < 0 ? slice.dim + input.rank() : slice.dim);
  SliceGeometry geometry{Dims::filled(input.rank(), 0), Dims::filled(input.rank(), 1)};
  geometry.offsets[dim] =
      slice.start < 0 ? std::max<std::int64_t>(slice.start + input.dims[dim], 0) : slice.start;
  geometry.strides[dim] = std::min(slice.step, input.dims[dim]);
  return geometry;
}

Dims get_permutation(TransposeAttrs const& transpose) {
  return transpose.permutation.map(
      [&](std::int64_t dim) { return dim < 0 ? dim + transpose.permutation.size() : dim; });
}

std::optional<Activation> as_activation(Operator const& step) {
  auto const* const attrs = std::get_if<ActivationAttrs>(&step);
  if (step == Operator{ElementUnaryAttrs{UnaryOp::RELU}} ||
      (attrs != nullptr && attrs->activation == Activation::relu())) {
    return Activation::clip(0, std::numeric_limits<double>::infinity());
  }
  return attrs != nullptr ? std::optional{attrs->activation} : std::nullopt;
}

bool is_negation(Operator const& step) {
  return step == Operator{ElementUnaryAttrs{UnaryOp::NEG}};
}

std::optional<std::string> write_step(MlirDialect dialect, FunctionText& text, Operator const& step,
                                      MlirTensor const& x, TensorShape const& output) {
  if (x.shape.rank() == 0 || output.rank() == 0 || !is_common(x.shape.dtype) || !is_common(output.dtype) ||
      is_other_pad(step)) {
    return std::nullopt;
  }
  return (dialect == MlirDialect::TOSA ? write_tosa_step : write_linalg_step)(text, step, x, output);
}

Parsed<std::string> emit_mlir(MlirDialect dialect, std::span<Operator const> steps, TensorShape const& input,
                              std::string_view function_name) {
  SHARDWISE_ASSIGN(Target const target, get_built_in_target(to_string(dialect)));
  if (!is_identifier(function_name)) {
    return failure(ErrorCode::INVALID_ATTRS,
                   "a function's name has only letters, digits and _, and no digit first");
  }
  if (steps.empty()) {
    return failure(ErrorCode::INVALID_ATTRS, "there are no steps to write");
  }
  FunctionText text;
  text.note_tensor(input);
  MlirTensor x{"%x", input};
  // The dialects' limits on size hold for every pool, so any stands for the steps around it.
  BoundPool const any_pool;
  while (!steps.empty()) {
    if (auto const matched = match_weighting(steps, x.shape);
        matched && dialect == MlirDialect::LINALG && is_common(x.shape.dtype)) {
      x.name = write_linalg_weighting(text, matched->first, matched->second, x);
      steps = steps.subspan(STEPS_PER_WEIGHTING);
      continue;
    }
    Operator const& step = steps.front();
    steps = steps.subspan(1);
    SHARDWISE_ASSIGN(TensorShape const output, get_output_shape(step, x.shape));
    if (std::optional<AnyPoolAttrs> const pool = as_pool(step)) {
      SHARDWISE_ASSIGN(std::vector<Violation> const violations, get_violations(target, *pool, x.shape));
      if (!violations.empty()) {
        return failure(ErrorCode::INVALID_ATTRS, violations.front().message);
      }
    }
    std::optional<std::string> const name = write_step(dialect, text, step, x, output);
    if (!name) {
      return failure(ErrorCode::INVALID_SHAPE, fmt::format("{} has no form of {} on {}", target.name,
                                                           to_string(step), to_string(x.shape)));
    }
    x = {*name, output};
  }
  if (auto const violations = find_size_violations(target, any_pool, text.tensors()); !violations.empty()) {
    return failure(ErrorCode::TOO_LARGE, violations.front().message);
  }
  return fmt::format("func.func @{0}(%x: {1}) -> {2} {{\n{3}  return {4} : {2}\n}}\n", function_name,
                     to_mlir(input), to_mlir(x.shape), text.text(), x.name);
}

Parsed<std::string> emit_mlir(MlirDialect dialect, ParallelLowering const& lowering) {
  std::string text;
  for (LoweredPiece const& piece : lowering.pieces) {
    std::string const name = lowering.pieces.size() == 1 ? "pool" : fmt::format("pool_{}", piece.first_task);
    SHARDWISE_ASSIGN(std::string const function, emit_mlir(dialect, piece.lowering.steps, piece.input, name));
    text += (lowering.is_parallel() ? "// For " + describe_tasks(piece) + ".\n" : "") + function;
  }
  return text;
}

}  // namespace shardwise::targets

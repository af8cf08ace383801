#pragma once

#include <map>

#include <shardwise/graph/graph.h>

namespace shardwise {

inline constexpr int FIRST_ONNX_OPSET = 13;
inline constexpr int LAST_ONNX_OPSET = 22;

/// Protobuf's own limit. A larger model keeps its weights in external files, which are never opened.
inline constexpr std::int64_t MAX_ONNX_BYTES = (std::int64_t{1} << 31) - 1;
inline constexpr std::int64_t MAX_ONNX_NAME_BYTES = 1 << 10;
/// Arithmetic on shapes is exact up to here.
inline constexpr std::int64_t MAX_ONNX_TENSOR_ELEMENTS = std::int64_t{1} << 52;
/// The node outputs of a model, and the operands of the operators that its nodes become, in all.
inline constexpr std::int64_t MAX_ONNX_OPERANDS = std::int64_t{1} << 20;
/// A larger constant has only its shape, as have all constants once a model has folded the total.
inline constexpr std::int64_t MAX_FOLDED_ELEMENTS = 1 << 10;
inline constexpr std::int64_t MAX_TOTAL_FOLDED_ELEMENTS = 1 << 24;

struct OnnxOptions {
  /// The size of each named dimension of the inputs. One without a name is called `<input>[<position>]`.
  std::map<std::string, std::int64_t> dims{};
  /// Initializers that do not train. A name that ends in `*` stands for all that start so.
  std::vector<std::string> frozen{};
};

struct NamedShape {
  std::string name{};
  TensorShape shape{};  ///< Arithmetic on shapes may leave a dimension of size 0.
};

struct OnnxModel {
  Graph graph{};                      ///< What the outputs need, with constants folded and views fused.
  std::vector<NamedShape> tensors{};  ///< Every output of every ONNX node outside the branches of an If.
};

/// Reads the bytes of an .onnx file.
Parsed<OnnxModel> read_onnx(std::string_view bytes, OnnxOptions const& options = {});

}  // namespace shardwise

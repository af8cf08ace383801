#pragma once

#include <memory>

#include <shardwise/graph/graph.h>

#include "file.h"
#include "view.h"

namespace shardwise::onnx_reader {

/// An ONNX tensor while the model is read.
struct Value {
  enum class Kind : std::uint8_t {
    CONSTANT,
    COMPUTED,    ///< `view` of `base`. The view becomes nodes only when an operator reads it.
    SHAPE_ONLY,  ///< A side output, such as a dropout's mask, which no operator here makes.
  };

  TensorShape shape{};
  Kind kind = Kind::CONSTANT;
  std::shared_ptr<std::vector<double> const> values{};  ///< Of a constant, where they are known.
  int base = 0;
  View view{};
  std::string name{};
  std::vector<std::string_view> covers{};  ///< The ONNX views that no node has computed yet.

  int rank() const { return shape.rank(); }
  std::int64_t size(int dim) const { return shape.dims[dim]; }
  DataType dtype() const { return shape.dtype; }
  bool is_constant() const { return kind == Kind::CONSTANT; }
  bool is_empty() const { return shape.dims.contains(0); }
};

using Values = std::vector<Value>;

/// Checks the rank, that no size is negative, and `MAX_ONNX_TENSOR_ELEMENTS`.
TensorShape make_shape(Integers const& dims, DataType dtype);
Integers to_integers(Dims const& dims);
/// The nearest value of a floating-point type. Other types leave `value` as it is.
double round_float(double value, DataType dtype);

/// Applies operators to values: those on constants are folded, and the rest become a graph.
class Builder {
 public:
  Value add_source(NodeRole role, std::string const& name, TensorShape const& shape);
  /// `values` may be empty, for a constant of which only the shape is known.
  Value make_constant(TensorShape const& shape, std::vector<double> values = {});
  Value make_filled(TensorShape const& shape, double value);

  Values apply_all(Operator const& op, Values const& inputs);
  Value apply(Operator const& op, Values const& inputs) { return apply_all(op, inputs)[0]; }
  Value reshape(Value value, Integers const& dims);
  Value transpose(Value value, Dims const& permutation);

  /// What is applied between these two calls is named after `node`, and covers its outputs.
  void begin(FileNode const& node);
  void end(Values& outputs);

  /// Leaves out all that `outputs` do not need, and puts each weight just before its first reader.
  Graph finish(Values const& outputs);

 private:
  void count_operands(std::size_t count);
  Values fold(Operator const& op, Values const& inputs, std::vector<TensorShape> const& outputs, double work);
  int add_tensor(TensorShape const& shape, int producer);
  std::vector<int> add_node(GraphNode node, std::vector<TensorShape> const& outputs);
  int materialize(Value const& value);
  void cover(int tensor, std::vector<std::string_view> const& names);
  Value get_whole(int tensor) const;

  /// A draft of the graph: names may repeat or be missing, and nodes may be unused.
  std::vector<GraphNode> nodes_;
  std::vector<GraphTensor> tensors_;
  std::map<std::pair<int, View::Step>, int> views_;
  std::map<std::string, int> named_constants_;
  std::unordered_set<std::string_view> covered_;
  FileNode const* current_ = nullptr;
  int first_current_tensor_ = 0;
  std::int64_t folded_elements_ = 0;
  std::int64_t operands_ = 0;
};

}  // namespace shardwise::onnx_reader

#pragma once

#include <span>

#include <shardwise/graph/onnx.h>

#include "builder.h"

namespace shardwise::onnx_reader {

/// One ONNX node and its inputs, as a rule sees them. Whatever is missing or of the wrong kind is rejected.
class Call {
 public:
  /// `inputs` has a null for each that the node leaves out.
  Call(Builder& graph_builder, FileNode const& node, std::vector<Value const*> inputs)
      : builder(graph_builder), node_(node), inputs_(std::move(inputs)) {}

  std::string const& type() const { return node_.type; }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }

  bool has_output(int index) const { return index < output_count() && !node_.outputs[index].empty(); }

  bool has_input(int index) const;
  Value const& input(int index) const;
  Values inputs() const;

  /// The values of an input, which must be a constant that was folded.
  std::vector<double> const& input_values(int index) const;
  Integers input_integers(int index) const;
  double input_number(int index) const;

  Attribute const* find(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  Integers integers(std::string_view name, Integers const& fallback) const;
  double number(std::string_view name, double fallback) const;
  std::string text(std::string_view name, std::string const& fallback) const;

  /// Rejects inputs past the last that the rule asked about, which would be ignored.
  void check_no_input_is_left() const;

  Builder& builder;

 private:
  FileNode const& node_;
  std::vector<Value const*> inputs_;
  mutable int inputs_asked_ = 0;
};

/// How one type of ONNX node becomes the library's operators.
struct Rule {
  std::string_view type;
  /// The attributes that it understands, between spaces. `name=a|b` allows only those values.
  std::string_view attributes;
  Values (*translate)(Call const&);
};

std::span<Rule const> get_elementwise_rules();
std::span<Rule const> get_layer_rules();
std::span<Rule const> get_reduction_rules();
std::span<Rule const> get_movement_rules();
std::span<Rule const> get_resize_rules();
std::span<Rule const> get_einsum_rules();
std::span<Rule const> get_loss_rules();
std::span<Rule const> get_index_rules();
std::span<Rule const> get_constant_rules();

// What the rules share.

/// Each dimension multiplies an operator's layouts, so none are unmerged past this rank.
inline constexpr int MAX_UNMERGED_RANK = 5;

/// Saturates, as ONNX writes "to the end" as the largest integer.
std::int64_t to_integer(double value);
/// A negative axis counts from the end.
int resolve_axis(std::int64_t axis, int rank);
IndexSet resolve_axes(Integers const& axes, int rank);
/// From 0 up to `count`.
Integers get_all_axes(std::size_t count);
/// The dimensions from `first` on.
Dims get_dims_from(int first, int rank);
Value make_constant(Builder& builder, FileTensor const& tensor);
Value make_scalar(Builder& builder, double value, DataType dtype);
Value make_side_output(TensorShape const& shape);

/// Makes each element from its row-major index, if there are few enough to fold.
template <typename Element>
Value generate(Builder& builder, TensorShape const& shape, Element const& element) {
  std::vector<double> values;
  if (std::int64_t const count = get_num_elements(shape); count <= MAX_FOLDED_ELEMENTS) {
    for (std::int64_t index = 0; index < count; ++index) {
      values.push_back(element(index));
    }
  }
  return builder.make_constant(shape, std::move(values));
}

/// Applies an operator that works on each index of the first dimension alone, or broadcasts along it. Where
/// an exporter merged that dimension out of several, the operator runs on them unmerged. `kept_rank` counts
/// the last dimensions, which must stay as they are.
Value apply_unmerged(Builder& builder, Operator const& op, Values inputs, int kept_rank = 0);

Value apply_binary(Builder& builder, BinaryOp function, Value const& a, Value const& b);
/// ONNX's unidirectional broadcasting: the result must have the dimensions of `x`.
Value apply_to_each(Builder& builder, BinaryOp function, Value const& x, Value const& other);
Value apply_scalar(Builder& builder, BinaryOp function, Value const& x, double scalar);
Value apply_unary(Builder& builder, UnaryOp function, Value const& x);
Value apply_cast(Builder& builder, Value const& x, DataType dtype);

/// ONNX's slice of one dimension. An empty result is a constant.
Value slice_dim(Builder& builder, Value x, int dim, std::int64_t start, std::int64_t stop,
                std::int64_t step = 1);
Value broadcast(Builder& builder, Value const& x, Integers const& dims);
/// Repeats each dimension as a whole, or else each of its elements.
Value repeat(Builder& builder, Value const& x, Integers const& counts, bool as_whole);

}  // namespace shardwise::onnx_reader

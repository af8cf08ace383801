#pragma once

#include <span>

#include "call.h"

// The tables of rules, and what the rules share.

namespace shardwise::onnx_reader {

/// How one type of ONNX node becomes the library's operators.
struct Rule {
  std::string_view type;
  /// The attributes that it understands, between spaces. `name=a|b` allows only those values.
  std::string_view attributes;
  Values (*translate)(Call const&);
};

/// Those of every operator that slides a window.
#define SHARDWISE_WINDOW "kernel_shape strides dilations pads auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER "

/// Null if there is none.
Rule const* find_rule(std::string_view type);

std::span<Rule const> get_attention_rules();
std::span<Rule const> get_constant_rules();
std::span<Rule const> get_control_rules();
std::span<Rule const> get_einsum_rules();
std::span<Rule const> get_elementwise_rules();
std::span<Rule const> get_index_rules();
std::span<Rule const> get_layer_rules();
std::span<Rule const> get_loss_rules();
std::span<Rule const> get_movement_rules();
std::span<Rule const> get_norm_rules();
std::span<Rule const> get_opaque_rules();
std::span<Rule const> get_quantisation_rules();
std::span<Rule const> get_random_rules();
std::span<Rule const> get_recurrent_rules();
std::span<Rule const> get_reduction_rules();
std::span<Rule const> get_resize_rules();
std::span<Rule const> get_sequence_rules();
std::span<Rule const> get_window_rules();

// Axes, constants and elementwise operators, in shorthands.cpp.

Value const& get_input_of_rank(Call const& call, int index, int lowest, int highest);
/// Saturates, as ONNX writes "to the end" as the largest integer.
std::int64_t to_integer(double value);
/// A negative axis counts from the end.
int resolve_axis(std::int64_t axis, int rank);
IndexSet resolve_axes(Integers const& axes, int rank);
/// From 0 up to `count`.
Integers get_all_axes(std::size_t count);
/// The dimensions from `first` on.
Dims get_dims_from(int first, int rank);
/// Rejects more than `MAX_ONNX_STEPS`.
void check_steps(std::int64_t count);
/// `name` is the key of a tensor whose values the file does not hold.
Value make_constant(Builder& builder, FileTensor const& tensor, std::string const& name);
Value make_scalar(Builder& builder, double value, DataType dtype);

/// These two are those of idioms.h.
Value apply_unmerged(Builder& builder, Operator const& op, Values const& inputs, int kept_rank = 0);
Value apply_binary(Builder& builder, BinaryOp function, Value const& a, Value const& b);
/// ONNX's unidirectional broadcasting: the result must have the dimensions of `x`.
Value apply_to_each(Builder& builder, BinaryOp function, Value const& x, Value const& other);
Value apply_scalar(Builder& builder, BinaryOp function, Value const& x, double scalar);
/// Makes no node for a factor of 1.
Value apply_scale(Builder& builder, Value const& x, double factor);
Value apply_clip(Builder& builder, Value const& x, double low, double high);
Value apply_unary(Builder& builder, UnaryOp function, Value const& x);
Value apply_cast(Builder& builder, Value const& x, DataType dtype);
/// In f32 if it is f16, in which squares and sums overflow.
Value widen_f16(Builder& builder, Value const& x);
/// `x` where the condition holds, and elsewhere `other`.
Value apply_where(Builder& builder, Value const& condition, Value const& x, double other);

// Each of these is beside the rules of its kind.

std::int64_t get_seed(Call const& call);
/// Rejects a model that copies or reads too many in all, as a loop can.
void count_sequence_entries(Builder& builder, Values const& entries);
/// With the node's `saturate`.
Value apply_onnx_cast(Call const& call, Value x, DataType dtype);
/// A window for each spatial axis of `x`, from the node's attributes. `kernel` applies without a
/// `kernel_shape`.
std::vector<Window> get_windows(Call const& call, Value const& x, Integers kernel);
/// With the node's attributes, on an input, a kernel and perhaps a bias.
Value apply_convolution(Call const& call, Values const& inputs);
/// ONNX's Gather.
Value gather_along(Builder& builder, Value const& x, int dim, Value const& given);
/// Whether each position along `dim` is the one that `indices` name, whose size there is 1.
Value match_positions(Builder& builder, Value const& indices, int dim, std::int64_t size);

// Taking tensors apart and putting them together, in pieces.cpp.

/// ONNX's slice of one dimension. An empty result is a constant.
Value slice_dim(Builder& builder, Value x, int dim, std::int64_t start, std::int64_t stop,
                std::int64_t step = 1);
/// Concatenates those that are not empty.
Value join(Builder& builder, Values parts, int dim);
Values split_into(Builder& builder, Value const& x, int dim, Integers const& sizes);
/// Makes one dimension of `first` and all after it.
Value merge_dims_from(Builder& builder, Value const& x, int first);
/// Along a new dimension.
Value stack(Builder& builder, Values parts, std::int64_t axis);
Values unstack(Builder& builder, Value const& x, int dim);
/// `[batch, sequence, heads * size]` as `[batch, sequence, heads, size]`.
Value open_heads(Builder& builder, Value const& x, std::int64_t heads);
Value broadcast(Builder& builder, Value const& x, Integers const& dims);
/// Repeats each dimension as a whole, or else each of its elements.
Value repeat(Builder& builder, Value const& x, Integers const& counts, bool as_whole);

}  // namespace shardwise::onnx_reader

#pragma once

#include <functional>

#include <shardwise/graph/onnx.h>

#include "builder.h"

namespace shardwise::onnx_reader {

/// One ONNX node and its inputs, as a rule sees them. Whatever is missing or of the wrong kind is rejected.
class Call {
 public:
  using RunBody = std::function<Values(Values const&)>;

  /// `inputs` has a null for each that the node leaves out. `read_names` are all that the model reads.
  Call(Builder& graph_builder, FileNode const& node, std::vector<Value const*> inputs,
       std::unordered_set<std::string_view> const& read_names, RunBody body = {})
      : builder(graph_builder),
        run_body(std::move(body)),
        node_(node),
        inputs_(std::move(inputs)),
        read_names_(read_names) {}

  std::string const& type() const { return node_.type; }
  std::int64_t opset() const { return node_.opset; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }

  bool has_output(int index) const { return index < output_count() && !node_.outputs[index].empty(); }
  bool is_output_read(int index) const {
    return has_output(index) && read_names_.contains(node_.outputs[index]);
  }

  bool has_input(int index) const;
  Value const& input(int index) const;
  Values inputs() const;
  Values const& sequence(int index) const;
  /// A tensor, or what stands for a sequence.
  Value const& any_input(int index) const;

  /// The values of an input, which must be a constant that was folded.
  std::vector<double> const& input_values(int index) const;
  Integers input_integers(int index) const;
  double input_number(int index) const;

  Attribute const* find(std::string_view name) const { return node_.find(name); }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  Integers integers(std::string_view name, std::optional<Integers> const& fallback = {}) const;
  double number(std::string_view name, double fallback) const;
  std::string text(std::string_view name, std::string const& fallback) const;
  DataType data_type(std::string_view name, DataType fallback) const;
  /// These two are empty by default.
  std::vector<double> numbers(std::string_view name) const;
  std::vector<std::string_view> texts(std::string_view name) const;
  /// `name=value ` for each, in the order of their names.
  std::string format_attributes() const;

  /// The outputs of another node, which is part of this one's work.
  Values translate(FileNode const& part, Values const& operands) const;

  /// Rejects inputs past the last that the rule asked about, which would be ignored.
  void check_no_input_is_left() const;

  Builder& builder;
  RunBody run_body;  ///< Of a loop, for one round.

 private:
  FileNode const& node_;
  std::vector<Value const*> inputs_;
  std::unordered_set<std::string_view> const& read_names_;
  mutable int inputs_asked_ = 0;
};

}  // namespace shardwise::onnx_reader

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shardwise/op-attrs/tensor_shape.h>

// An ONNX file as plain values, so that only decode.cpp pays for compiling protobuf.

namespace shardwise::onnx_reader {

/// Why a model cannot be read. `read_onnx` catches it, so it never leaves the library.
struct Refusal {
  Error error;
};

[[noreturn]] void reject(Error error);
/// The file is damaged, or has what the reader does not support.
[[noreturn]] void reject(std::string cause);
[[noreturn]] void reject_attribute(std::string cause);
[[noreturn]] void reject_shape(std::string cause);
[[noreturn]] void reject_size(std::string cause);

template <typename T, typename E>
T unwrap(tl::expected<T, E> result) {
  if (!result) {
    reject(Error{std::move(result.error())});
  }
  if constexpr (!std::is_void_v<T>) {
    return std::move(*result);
  }
}

using Integers = std::vector<std::int64_t>;

struct FileTensor {
  Integers dims{};
  int element_type = 0;
  std::vector<double> values{};  ///< Empty unless they are few, and stored in the file itself.
};

struct File;

struct Attribute {
  std::string name{};
  /// One number is a list of one. Only one of the five is set, and none for a kind that is never read.
  std::optional<Integers> integers{};
  std::optional<std::vector<double>> floats{};
  std::optional<std::string> text{};
  std::optional<FileTensor> tensor{};
  std::shared_ptr<File> graph{};
};

struct FileNode {
  std::string name{};  ///< Its first output's, if the file gives none.
  std::string type{};  ///< Outside the default domain, `domain.Type`.
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
  std::vector<Attribute> attributes{};
  /// Set in a branch of an If: the node runs only where this tensor is made, and is true.
  std::string guard{};
  bool is_inner =
      false;  ///< Whether it comes from an If, so that the model has no tensor of its outputs' names.
};

struct FileInput {
  std::string name{};
  FileTensor tensor{};
  std::vector<std::string> dim_names{};  ///< Empty where the size is fixed.
};

struct File {
  std::vector<FileInput> inputs{};
  std::map<std::string, FileTensor> initializers{};
  std::vector<FileNode> nodes{};
  std::vector<std::string> outputs{};
};

File decode(std::string_view bytes);

/// From a value of ONNX's `TensorProto.DataType`.
std::optional<DataType> find_data_type(std::int64_t element_type);
DataType get_data_type(std::int64_t element_type);

/// Moves the nodes of each If's branches into the file, with a guard and with a suffix on their names. The If
/// then reads its condition, the results of one branch, and those of the other.
void inline_branches(File& file);

/// Puts each node after those that it reads, and otherwise keeps the file's order.
void sort_nodes(File& file);

/// Exporters write a linear layer as a MatMul and an Add. This makes the bias a third input of the MatMul,
/// and the Add an Identity.
void fuse_biases(File& file);

enum class InitializerRole : std::uint8_t { CONSTANT, WEIGHT, FROZEN_WEIGHT };

/// Of a file whose nodes are sorted.
std::map<std::string, InitializerRole> get_initializer_roles(File const& file,
                                                             std::vector<std::string> const& frozen);

}  // namespace shardwise::onnx_reader

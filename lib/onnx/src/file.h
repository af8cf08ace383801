#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include <shardwise/op-attrs/tensor_shape.h>

#include "refusal.h"

// An ONNX file as plain values, which point into its bytes, and the steps that prepare it for translation.

namespace shardwise::onnx_reader {

using Integers = std::vector<std::int64_t>;
using Names = std::vector<std::string>;

// From ONNX's `TensorProto.DataType`.
inline constexpr int ONNX_FLOAT = 1;
inline constexpr int ONNX_INT32 = 6;
inline constexpr int ONNX_INT64 = 7;

std::optional<DataType> find_data_type(std::int64_t element_type);
DataType get_data_type(std::int64_t element_type);

struct FileTensor {
  Integers dims{};
  int element_type = 0;
  std::string_view message{};    ///< Its `TensorProto`, whose values are decoded only when they are needed.
  std::vector<double> listed{};  ///< Its values, if it comes from an attribute's numbers.

  /// As a double, since a file may claim any number.
  double count() const;
  bool is_float() const { return is_floating(find_data_type(element_type).value_or(DataType::BOOL)); }
  /// Whether two or more of its sizes exceed 1.
  bool is_matrix() const;
};

/// The first `limit` values, or all if they are fewer. Empty if the file does not hold them.
std::vector<double> read_values(FileTensor const& tensor, std::int64_t limit);
/// Also true if the file does not hold the values.
bool may_hold_negatives(FileTensor const& tensor);

/// Remembers what `find` says of a tensor's values, since copies and calls of a function share them.
template <typename Fact>
class ValueMemo {
 public:
  explicit ValueMemo(Fact (*find)(FileTensor const&)) : find_(find) {}

  Fact get(FileTensor const& tensor) {
    if (tensor.message.empty()) {
      return find_(tensor);
    }
    auto const [entry, is_new] = known_.try_emplace(tensor.message.data());
    if (is_new) {
      entry->second = find_(tensor);
    }
    return entry->second;
  }

 private:
  Fact (*find_)(FileTensor const&);
  std::map<void const*, Fact> known_;
};

struct FileGraph;

struct Attribute {
  std::string name{};
  std::string reference{};  ///< In a function, the caller's attribute that it stands for.
  /// One number or string is a list of one. Only one of the five is set, and none for a kind that is never
  /// read.
  std::optional<Integers> integers{};
  std::optional<std::vector<double>> floats{};
  std::optional<std::vector<std::string_view>> texts{};
  std::optional<FileTensor> tensor{};
  std::shared_ptr<FileGraph const> graph{};
};

/// The tensor that an attribute holds or lists.
std::optional<FileTensor> to_tensor(Attribute const& attribute, bool is_scalar = false);

struct FileNode {
  std::string name{};  ///< Its first output's, if the file gives none.
  std::string type{};  ///< Outside the default domain, `domain.Type`.
  Names inputs{};
  Names outputs{};
  std::vector<Attribute> attributes{};
  std::int64_t opset = 0;
  /// Set in a branch of an If: the node runs only where this tensor is made, and is true.
  std::string guard{};
  int loop = 0;  ///< The number of the innermost loop whose body it is in, from 1.
  int body = 0;  ///< Of a Loop or a Scan, its own number.
  std::string module{};
  std::string_view scopes{};      ///< PyTorch's list of the modules around it.
  std::string_view torch_call{};  ///< PyTorch's text of the call that it is part of.

  Attribute const* find(std::string_view attribute) const;
  bool is_one_of(std::initializer_list<std::string_view> types) const;
};

struct FileInput {
  std::string name{};
  FileTensor tensor{};
  Names dim_names{};  ///< Empty where the size is fixed.
};

/// What the file says that a tensor is.
enum class StatedKind : std::uint8_t {
  NONE,
  PARAMETER,
  BUFFER,
  CONSTANT,  ///< Of the model's code.
  COMPUTED,  ///< By the exporter, from no parameter.
  COPY,      ///< Computed by the exporter from a parameter that the file also has.
};

/// An initializer, or the tensor of a Constant node.
struct StoredTensor {
  FileTensor tensor{};
  bool is_in_node = false;
  StatedKind kind = StatedKind::NONE;
  Names aliases{};  ///< Its other names, in the file or in PyTorch.
};

/// What PyTorch's default exporter notes about a tensor.
struct Provenance {
  std::string_view kind{};
  std::string_view folded_from{};
};

/// The model's graph, a branch, or the body of a loop or of a function.
struct FileGraph {
  Names parameters{};  ///< The names of its inputs.
  std::map<std::string, StoredTensor> stored{};
  std::vector<FileNode> nodes{};
  Names outputs{};
};

struct Function {
  FileGraph graph{};
  std::vector<Attribute> defaults{};
  std::int64_t opset = 0;
};

struct File : FileGraph {
  std::int64_t opset = 0;
  bool is_from_pytorch = false;
  std::vector<FileInput> inputs{};
  std::map<std::string, Function> functions{};  ///< By the `type` of their calls.
  std::map<std::string, Provenance> provenance{};
  std::string_view torch_signature{};
  /// Tensors that the model's own graph does not have: those inside branches, loops and functions, and ours.
  std::unordered_set<std::string> inner_names{};
};

/// The type of the node that gives a loop's body its inputs.
inline constexpr std::string_view BODY_INPUTS = "body inputs";

// The steps, in their order.

File decode(std::string_view bytes);

/// Replaces each call of a function by its nodes, and moves those of branches and loops into the file, all
/// with a suffix on their names. An If then reads its condition, the results of one branch, and those of the
/// other. A loop reads its own inputs and then its body's results.
void inline_graphs(File& file);

/// Rewrites the nodes of older opsets as the newest has them.
void upgrade_nodes(File& file);

/// Rejects every operator and attribute that no rule understands, and names their nodes.
void check_supported(File const& file);

/// Puts each node after those that it reads, and otherwise keeps the file's order.
void sort_nodes(File& file);

/// Stores the tensors of Constant nodes, and the equal weights that PyTorch's older exporter merged, under
/// the names of their nodes' outputs. Those nodes become Constants without attributes.
void store_constants(File& file);

/// Gives the nodes of a PyTorch export their modules, its stored tensors their kinds, and its parameters
/// their own names and shapes. Returns the parameters that the export has lost.
Names restore_pytorch_names(File& file);

/// Gives the inputs the sizes that `OnnxOptions::dims` has for their open dimensions.
void fill_in_sizes(File& file, std::map<std::string, std::int64_t> const& sizes);

/// Exporters write a linear layer as a MatMul and an Add. This makes the bias a third input of the MatMul,
/// and the Add an Identity.
void fuse_biases(File& file);

}  // namespace shardwise::onnx_reader

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <bit>
#include <cmath>

#include <shardwise/graph/onnx.h>

#include "file.h"

namespace shardwise::onnx_reader {
namespace {

using ONNX_NAMESPACE::AttributeProto;
using ONNX_NAMESPACE::TensorProto;

/// A float of at most 16 bits.
double from_float_bits(std::uint64_t bits, DataType type) {
  NumberFormat const format = get_format(type);
  int const fraction_bits = format.significant_bits - 1;
  std::uint64_t const implicit_one = std::uint64_t{1} << fraction_bits;
  int const top_exponent = (1 << (format.bits - format.significant_bits)) - 1;
  int const exponent = static_cast<int>(bits >> fraction_bits) & top_exponent;
  std::uint64_t const fraction = bits % implicit_one;
  double magnitude = std::ldexp(static_cast<double>(exponent == 0 ? fraction : fraction + implicit_one),
                                std::max(exponent, 1) - top_exponent / 2 - fraction_bits);
  if (double const highest = get_value_range(type).highest;
      magnitude > highest || (exponent == top_exponent && std::isinf(highest))) {
    magnitude = fraction == 0 ? highest : std::nan("");
  }
  return (bits >> (format.bits - 1) & 1U) != 0 ? -magnitude : magnitude;
}

/// The element whose bits are the low ones of `bits`.
double from_bits(std::uint64_t bits, DataType type) {
  int const unused = 64 - get_format(type).bits;
  switch (get_format(type).kind) {
    case NumberKind::BOOLEAN:
      return bits << unused != 0 ? 1 : 0;
    case NumberKind::SIGNED:
      return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
    case NumberKind::UNSIGNED:
      return static_cast<double>(bits << unused >> unused);
    case NumberKind::FLOATING:
      break;
  }
  return type == DataType::F64   ? std::bit_cast<double>(bits)
         : type == DataType::F32 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                                 : from_float_bits(bits, type);
}

/// A word holds one element, or two of 4 bits.
std::vector<std::uint64_t> decode_words(TensorProto const& proto, DataType type, std::int64_t count) {
  std::int64_t const bytes = size_of(type);
  std::vector<std::uint64_t> words;
  auto const take = [&](auto const& field, auto const& to_word) {
    if (field.size() == count) {
      std::transform(field.begin(), field.end(), std::back_inserter(words), to_word);
    }
  };
  auto const widen = [](auto integer) { return static_cast<std::uint64_t>(integer); };
  if (std::string const& raw = proto.raw_data(); std::ssize(raw) == count * bytes) {
    words.resize(count);
    for (std::int64_t byte = 0; byte < std::ssize(raw); ++byte) {
      words[byte / bytes] |= std::uint64_t{static_cast<unsigned char>(raw[byte])} << (byte % bytes * 8);
    }
  } else if (type == DataType::F32) {
    take(proto.float_data(), [](float value) { return std::bit_cast<std::uint32_t>(value); });
  } else if (type == DataType::F64) {
    take(proto.double_data(), [](double value) { return std::bit_cast<std::uint64_t>(value); });
  } else if (type == DataType::I64) {
    take(proto.int64_data(), widen);
  } else if (type == DataType::U32 || type == DataType::U64) {
    take(proto.uint64_data(), widen);
  } else {
    take(proto.int32_data(), widen);
  }
  return words;
}

/// Empty unless the file has them all.
std::vector<double> decode_values(TensorProto const& proto, DataType type, std::int64_t count) {
  int const bits = get_format(type).bits;
  std::int64_t const per_word = std::max(1, 8 / bits);
  std::vector<std::uint64_t> const words = decode_words(proto, type, ceil_div(count, per_word));
  std::vector<double> values;
  for (std::int64_t index = 0; index < count && !words.empty(); ++index) {
    values.push_back(from_bits(words[index / per_word] >> (index % per_word * bits), type));
  }
  return values;
}

FileTensor decode_tensor(TensorProto const& proto) {
  FileTensor tensor{{proto.dims().begin(), proto.dims().end()}, proto.data_type()};
  double count = 1;
  for (std::int64_t const size : tensor.dims) {
    count *= static_cast<double>(size);
  }
  if (std::optional<DataType> const type = find_data_type(proto.data_type());
      type && count >= 1 && count <= MAX_FOLDED_ELEMENTS) {
    tensor.values = decode_values(proto, *type, static_cast<std::int64_t>(count));
  }
  return tensor;
}

std::string const& check_name(std::string const& name) {
  if (name.size() > MAX_ONNX_NAME_BYTES) {
    reject_size(
        fmt::format("the name that starts '{:.40}' has more than {} bytes", name, MAX_ONNX_NAME_BYTES));
  }
  return name;
}

Attribute decode_attribute(AttributeProto const& proto) {
  Attribute attribute{check_name(proto.name())};
  switch (proto.type()) {
    case AttributeProto::INT:
      attribute.integers = Integers{proto.i()};
      break;
    case AttributeProto::INTS:
      attribute.integers.emplace(proto.ints().begin(), proto.ints().end());
      break;
    case AttributeProto::FLOAT:
      attribute.floats = std::vector<double>{proto.f()};
      break;
    case AttributeProto::FLOATS:
      attribute.floats.emplace(proto.floats().begin(), proto.floats().end());
      break;
    case AttributeProto::STRING:
      attribute.text = proto.s();
      break;
    case AttributeProto::TENSOR:
      attribute.tensor = decode_tensor(proto.t());
      break;
    default:
      break;
  }
  return attribute;
}

bool is_default_domain(std::string const& domain) {
  return domain.empty() || domain == "ai.onnx";
}

File decode_graph(ONNX_NAMESPACE::GraphProto const& graph);

FileNode decode_node(ONNX_NAMESPACE::NodeProto const& proto) {
  FileNode node{check_name(proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name()),
                is_default_domain(proto.domain()) ? proto.op_type() : proto.domain() + '.' + proto.op_type()};
  if (std::max({proto.input_size(), proto.output_size(), proto.attribute_size()}) > MAX_NODE_OPERANDS) {
    reject_size(fmt::format("node '{}' has more than {} inputs, outputs or attributes", node.name,
                            MAX_NODE_OPERANDS));
  }
  node.inputs.assign(proto.input().begin(), proto.input().end());
  for (std::string const& output : proto.output()) {
    node.outputs.push_back(check_name(output));
  }
  for (AttributeProto const& attribute : proto.attribute()) {
    node.attributes.push_back(decode_attribute(attribute));
    if (node.type == "If" && attribute.has_g()) {
      node.attributes.back().graph = std::make_shared<File>(decode_graph(attribute.g()));
    }
  }
  return node;
}

FileInput decode_input(ONNX_NAMESPACE::ValueInfoProto const& proto) {
  auto const& type = proto.type().tensor_type();
  FileInput input{check_name(proto.name()), {.element_type = type.elem_type()}};
  if (!type.has_shape() || type.shape().dim_size() > MAX_RANK) {
    reject(fmt::format("input '{}' is not a tensor with a known rank of at most {}", input.name, MAX_RANK));
  }
  for (auto const& dim : type.shape().dim()) {
    // Some converters write an unknown size as -1.
    bool const is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    input.dim_names.push_back(is_fixed ? ""
                              : dim.dim_param().empty()
                                  ? fmt::format("{}[{}]", input.name, input.dim_names.size())
                                  : check_name(dim.dim_param()));
    input.tensor.dims.push_back(dim.dim_value());
  }
  return input;
}

File decode_graph(ONNX_NAMESPACE::GraphProto const& graph) {
  if (std::max({graph.node_size(), graph.initializer_size(), graph.input_size(), graph.output_size()}) >
      MAX_GRAPH_NODES) {
    reject_size(fmt::format("a model has at most {} nodes, and as many initializers", MAX_GRAPH_NODES));
  }
  if (graph.sparse_initializer_size() > 0) {
    reject("sparse initializers are not supported");
  }

  File file;
  for (TensorProto const& tensor : graph.initializer()) {
    if (!file.initializers.emplace(check_name(tensor.name()), decode_tensor(tensor)).second) {
      reject(fmt::format("two initializers are named '{}'", tensor.name()));
    }
  }
  for (auto const& input : graph.input()) {
    if (!file.initializers.contains(input.name())) {
      file.inputs.push_back(decode_input(input));
    }
  }
  std::int64_t outputs = 0;
  for (auto const& node : graph.node()) {
    if ((outputs += node.output_size()) > MAX_ONNX_OPERANDS) {
      reject_size(fmt::format("a model has at most {} node outputs", MAX_ONNX_OPERANDS));
    }
    file.nodes.push_back(decode_node(node));
  }
  for (auto const& output : graph.output()) {
    file.outputs.push_back(output.name());
  }
  return file;
}

void check_opset(ONNX_NAMESPACE::ModelProto const& model) {
  std::int64_t version = 0;
  for (auto const& opset : model.opset_import()) {
    version = is_default_domain(opset.domain()) ? opset.version() : version;
  }
  if (version < FIRST_ONNX_OPSET || version > LAST_ONNX_OPSET) {
    reject(fmt::format("the model has opset {}; export it with an opset_version from {} to {}", version,
                       FIRST_ONNX_OPSET, LAST_ONNX_OPSET));
  }
}

}  // namespace

std::optional<DataType> find_data_type(std::int64_t element_type) {
  using enum DataType;
  // Older releases of ONNX have no names for these.
  constexpr int FLOAT8E4M3FN = 17;
  constexpr int FLOAT8E5M2 = 19;
  constexpr int INT4 = 22;
  constexpr std::array<std::pair<int, DataType>, 16> TYPES{{{TensorProto::BOOL, BOOL},
                                                            {INT4, I4},
                                                            {TensorProto::INT8, I8},
                                                            {TensorProto::INT16, I16},
                                                            {TensorProto::INT32, I32},
                                                            {TensorProto::INT64, I64},
                                                            {TensorProto::UINT8, U8},
                                                            {TensorProto::UINT16, U16},
                                                            {TensorProto::UINT32, U32},
                                                            {TensorProto::UINT64, U64},
                                                            {FLOAT8E4M3FN, F8_E4M3},
                                                            {FLOAT8E5M2, F8_E5M2},
                                                            {TensorProto::FLOAT16, F16},
                                                            {TensorProto::BFLOAT16, BF16},
                                                            {TensorProto::FLOAT, F32},
                                                            {TensorProto::DOUBLE, F64}}};
  for (auto const& [number, type] : TYPES) {
    if (number == element_type) {
      return type;
    }
  }
  return std::nullopt;
}

DataType get_data_type(std::int64_t element_type) {
  std::optional<DataType> const type = find_data_type(element_type);
  if (!type) {
    bool const is_named = element_type == static_cast<int>(element_type) &&
                          TensorProto::DataType_IsValid(static_cast<int>(element_type));
    reject(fmt::format(
        "ONNX's element type {}{} is not supported", element_type,
        is_named ? " (" + TensorProto::DataType_Name(static_cast<TensorProto::DataType>(element_type)) + ')'
                 : ""));
  }
  return *type;
}

File decode(std::string_view bytes) {
  if (bytes.size() > MAX_ONNX_BYTES) {
    reject_size("an ONNX file has less than 2 GiB; save the weights as external data");
  }
  if (bytes.starts_with("version https://git-lfs")) {
    reject("this is a Git LFS pointer, not the model; fetch it with git lfs pull");
  }
  ONNX_NAMESPACE::ModelProto model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !model.has_graph()) {
    reject("this is not an ONNX model, or it is cut short or nested too deeply");
  }
  check_opset(model);
  return decode_graph(model.graph());
}

}  // namespace shardwise::onnx_reader

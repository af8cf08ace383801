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

double from_half(std::uint64_t bits) {
  int const exponent = static_cast<int>(bits >> 10U & 31U);
  auto const fraction = static_cast<double>(bits & 1023U);
  double const special = fraction == 0 ? HUGE_VAL : std::nan("");
  double const magnitude = exponent == 31  ? special
                           : exponent == 0 ? std::ldexp(fraction, -24)
                                           : std::ldexp(fraction + 1024, exponent - 25);
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

/// The element whose bits are the low ones of `bits`.
double from_bits(std::uint64_t bits, DataType type) {
  switch (type) {
    case DataType::BOOL:
      return (bits & 0xffU) != 0 ? 1 : 0;
    case DataType::U8:
      return static_cast<double>(bits & 0xffU);
    case DataType::F16:
      return from_half(bits);
    case DataType::BF16:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16U));
    case DataType::F32:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case DataType::F64:
      return std::bit_cast<double>(bits);
    default:
      std::int64_t const unused = 64 - 8 * size_of(type);
      return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
  }
}

std::vector<double> decode_values(TensorProto const& proto, DataType type, std::int64_t count) {
  std::vector<double> values;
  if (std::string const& raw = proto.raw_data(); std::ssize(raw) == count * size_of(type)) {
    for (std::int64_t index = 0; index < count; ++index) {
      std::uint64_t bits = 0;
      for (std::int64_t byte = size_of(type) - 1; byte >= 0; --byte) {
        bits = bits << 8U | static_cast<unsigned char>(raw[index * size_of(type) + byte]);
      }
      values.push_back(from_bits(bits, type));
    }
  } else if (type == DataType::F32) {
    values.assign(proto.float_data().begin(), proto.float_data().end());
  } else if (type == DataType::F64) {
    values.assign(proto.double_data().begin(), proto.double_data().end());
  } else if (type == DataType::I64) {
    values.assign(proto.int64_data().begin(), proto.int64_data().end());
  } else {
    for (std::int32_t const bits : proto.int32_data()) {
      values.push_back(from_bits(static_cast<std::uint64_t>(bits), type));
    }
  }
  return std::ssize(values) == count ? values : std::vector<double>{};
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
  constexpr std::array<std::pair<int, DataType>, 10> TYPES{{{TensorProto::BOOL, BOOL},
                                                            {TensorProto::INT8, I8},
                                                            {TensorProto::UINT8, U8},
                                                            {TensorProto::INT16, I16},
                                                            {TensorProto::INT32, I32},
                                                            {TensorProto::INT64, I64},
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

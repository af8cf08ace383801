#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <bit>
#include <cmath>

#include <shardwise/op-attrs/float_bits.h>

#include "file.h"
#include "wire.h"

namespace shardwise::onnx_reader {
namespace {

using ONNX_NAMESPACE::TensorProto;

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
                                 : decode_float(static_cast<std::uint32_t>(bits), type);
}

/// The field that has a type's elements where they are not raw bytes.
std::pair<int, Encoding> get_typed_field(DataType type) {
  switch (type) {
    case DataType::F32:
      return {TensorProto::kFloatDataFieldNumber, Encoding::FIXED_32};
    case DataType::F64:
      return {TensorProto::kDoubleDataFieldNumber, Encoding::FIXED_64};
    case DataType::I64:
      return {TensorProto::kInt64DataFieldNumber, Encoding::VARINT};
    case DataType::U32:
    case DataType::U64:
      return {TensorProto::kUint64DataFieldNumber, Encoding::VARINT};
    default:
      return {TensorProto::kInt32DataFieldNumber, Encoding::VARINT};
  }
}

/// Visits the values in order, for as long as `visit` gives true. Returns false if the file has too few or
/// too many.
template <typename Visit>
bool visit_values(FileTensor const& tensor, Visit const& visit) {
  std::optional<DataType> const known = find_data_type(tensor.element_type);
  if (!known || !(tensor.count() >= 1 && tensor.count() <= 0x1p33)) {
    return false;
  }
  if (!tensor.listed.empty()) {
    static_cast<void>(std::all_of(tensor.listed.begin(), tensor.listed.end(), visit));
    return true;
  }
  DataType const type = *known;
  auto const count = static_cast<std::int64_t>(tensor.count());
  int const bits = get_format(type).bits;
  // A word holds one element, or several narrow ones.
  std::int64_t const per_word = std::max(1, 8 / bits);
  std::int64_t words = 0;
  bool goes_on = true;
  auto const visit_word = [&](std::uint64_t word) {
    for (std::int64_t index = 0; goes_on && index < per_word && words * per_word + index < count; ++index) {
      goes_on = visit(from_bits(word >> (index * bits), type));
    }
    ++words;
    return goes_on;
  };

  std::int64_t const word_bytes = size_of(type);
  if (std::string_view const raw = get_bytes(tensor.message, TensorProto::kRawDataFieldNumber);
      std::ssize(raw) == ceil_div(count, per_word) * word_bytes) {
    for (std::int64_t start = 0; goes_on && start < std::ssize(raw); start += word_bytes) {
      std::uint64_t word = 0;
      for (std::int64_t byte = 0; byte < word_bytes; ++byte) {
        word |= std::uint64_t{static_cast<unsigned char>(raw[start + byte])} << (byte * 8);
      }
      visit_word(word);
    }
    return true;
  }
  std::pair<int, Encoding> const typed = get_typed_field(type);
  for (WireReader reader{tensor.message}; goes_on && !reader.is_done();) {
    if (WireField const field = reader.read_field(); field.number() == typed.first) {
      field.visit_words(typed.second, visit_word);
    }
  }
  return !goes_on || words == ceil_div(count, per_word);
}

/// By number, as in `TensorProto.DataType`, which older releases of ONNX know only in part.
constexpr std::array<std::string_view, 29> ELEMENT_TYPE_NAMES{
    "UNDEFINED",      "FLOAT",      "UINT8",          "INT8",       "UINT16",    "INT16",
    "INT32",          "INT64",      "STRING",         "BOOL",       "FLOAT16",   "DOUBLE",
    "UINT32",         "UINT64",     "COMPLEX64",      "COMPLEX128", "BFLOAT16",  "FLOAT8E4M3FN",
    "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "UINT4",      "INT4",      "FLOAT4E2M1",
    "FLOAT8E8M0",     "UINT2",      "INT2",           "FLOAT6E2M3", "FLOAT6E3M2"};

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
    bool const is_named = element_type >= 0 && element_type < std::ssize(ELEMENT_TYPE_NAMES);
    reject(fmt::format("ONNX's element type {}{} is not supported", element_type,
                       is_named ? fmt::format(" ({})", ELEMENT_TYPE_NAMES[element_type]) : ""));
  }
  return *type;
}

std::vector<double> read_values(FileTensor const& tensor, std::int64_t limit) {
  std::vector<double> values;
  bool const wants_all = tensor.count() <= static_cast<double>(limit);
  bool const is_sound = visit_values(tensor, [&](double value) {
    values.push_back(value);
    return wants_all || std::ssize(values) < limit;
  });
  return is_sound ? std::move(values) : std::vector<double>{};
}

bool may_hold_negatives(FileTensor const& tensor) {
  bool is_found = false;
  bool const is_sound = visit_values(tensor, [&](double value) {
    is_found = value < 0;
    return !is_found;
  });
  return is_found || !is_sound;
}

}  // namespace shardwise::onnx_reader

#include <shardwise/kernels/safetensors.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include <shardwise/op-attrs/json.h>

#include "elements.h"

namespace shardwise::kernels {
namespace {

static_assert(std::endian::native == std::endian::little, "the elements are read and written as they are");

std::string get_stored_name(DataType dtype) {
  std::string name{to_string(dtype)};
  std::transform(name.begin(), name.end(), name.begin(), [](char letter) { return std::toupper(letter); });
  return name;
}

/// Nothing for a type that has no kernel.
std::optional<DataType> parse_stored_name(std::string const& name) {
  std::optional<DataType> const type = parse_enum<DataType>(name);
  return type && has_element_type(*type) ? type : std::nullopt;
}

Parsed<std::vector<std::int64_t>> read_sizes(JsonInput const& entry, std::string_view key) {
  std::optional<JsonInput> const list = entry.field(key);
  if (!list) {
    return entry.missing(key);
  }
  std::vector<std::int64_t> sizes;
  SHARDWISE_TRY(read_json(*list, sizes));
  if (std::any_of(sizes.begin(), sizes.end(), [](std::int64_t size) { return size < 0; })) {
    return list->fail("a number is negative");
  }
  return sizes;
}

/// Nothing if it overflows.
std::optional<std::int64_t> count_bytes(std::vector<std::int64_t> const& dims, DataType dtype) {
  std::int64_t bytes = std::find(dims.begin(), dims.end(), 0) == dims.end() ? size_of(dtype) : 0;
  for (std::int64_t const size : dims) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) {
      return std::nullopt;
    }
  }
  return bytes;
}

Parsed<StoredTensor> read_entry(JsonInput const& entry, Range data) {
  if (!entry.json().is_object()) {
    return entry.expected("an object");
  }
  std::optional<JsonInput> const dtype = entry.field("dtype");
  if (!dtype) {
    return entry.missing("dtype");
  }
  StoredTensor tensor;
  SHARDWISE_TRY(read_json(*dtype, tensor.dtype));
  SHARDWISE_ASSIGN(tensor.dims, read_sizes(entry, "shape"));
  SHARDWISE_ASSIGN(std::vector<std::int64_t> const offsets, read_sizes(entry, "data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    return entry.fail("data_offsets must be a start and an end");
  }
  if (offsets[1] > data.size()) {
    return entry.fail(
        fmt::format("it ends at byte {} of the data, but the file has only {}; is it truncated?", offsets[1],
                    data.size()));
  }
  tensor.bytes = {data.begin + offsets[0], data.begin + offsets[1]};
  if (std::optional<DataType> const type = parse_stored_name(tensor.dtype);
      type && count_bytes(tensor.dims, *type) != tensor.bytes.size()) {
    return entry.fail(fmt::format("{} does not take the {} bytes that data_offsets gives it",
                                  tensor.describe(), tensor.bytes.size()));
  }
  return tensor;
}

Parsed<void> check_fills(StoredTensors const& tensors, Range data) {
  std::vector<Range> ranges{{data.end, data.end}};
  for (auto const& [name, tensor] : tensors) {
    ranges.push_back(tensor.bytes);
  }
  std::sort(ranges.begin(), ranges.end());
  std::int64_t end = data.begin;
  for (Range const range : ranges) {
    if (range.begin != end) {
      return tl::unexpected{fmt::format("byte {} of the data belongs to {}",
                                        std::min(range.begin, end) - data.begin,
                                        range.begin < end ? "two tensors" : "no tensor")};
    }
    end = range.end;
  }
  return {};
}

}  // namespace

bool StoredTensor::has_shape(TensorShape const& shape) const {
  return parse_stored_name(dtype) == shape.dtype &&
         std::equal(dims.begin(), dims.end(), shape.dims.begin(), shape.dims.end());
}

std::string StoredTensor::describe() const {
  std::span const shown = std::span{dims}.first(std::min<std::size_t>(dims.size(), MAX_RANK));
  return fmt::format("{}[{}{}]", dtype.substr(0, 16), fmt::join(shown, ", "),
                     shown.size() < dims.size() ? ", ..." : "");
}

Parsed<std::int64_t> read_header_length(std::string_view start, std::int64_t file_size) {
  if (std::ssize(start) < HEADER_LENGTH_BYTES) {
    return tl::unexpected{fmt::format("it has {} bytes, too few for a safetensors file", file_size)};
  }
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  if (length > static_cast<std::uint64_t>(file_size - HEADER_LENGTH_BYTES)) {
    return tl::unexpected{fmt::format(
        "it is truncated, or not a safetensors file: it gives its header {} bytes, but has only {}", length,
        file_size)};
  }
  if (length > MAX_HEADER_BYTES) {
    return tl::unexpected{
        fmt::format("its header of {} bytes is past the limit of {}", length, MAX_HEADER_BYTES)};
  }
  return static_cast<std::int64_t>(length);
}

Parsed<StoredTensors> parse_header(std::string_view header, std::int64_t file_size) {
  Parsed<Json> const json = parse_json(header);
  if (!json || !json->is_object()) {
    return failure(ErrorCode::UNREADABLE,
                   "its header is not a JSON object" + (json ? "" : ": " + json.error().message));
  }
  Range const data{HEADER_LENGTH_BYTES + std::ssize(header), file_size};
  JsonInput const root{*json};
  StoredTensors tensors;
  for (auto const& item : json->items()) {
    if (item.key() != "__metadata__") {
      SHARDWISE_ASSIGN(tensors[item.key()], read_entry(*root.field(item.key()), data));
    }
  }
  SHARDWISE_TRY(check_fills(tensors, data));
  return tensors;
}

KernelResult<FileLayout> lay_out_file(std::vector<std::pair<std::string, TensorShape>> const& tensors) {
  constexpr std::int64_t MAX_FILE_BYTES = std::int64_t{1} << 62;
  FileLayout layout;
  Json header = Json::object();
  std::int64_t end = 0;
  for (auto const& [name, shape] : tensors) {
    SHARDWISE_ASSIGN(std::int64_t const bytes, get_size_in_bytes(shape));
    if (bytes > MAX_FILE_BYTES - end) {
      return failure(ErrorCode::TOO_LARGE, to_string(shape) + " is too large for a file");
    }
    header[name] = {{"dtype", get_stored_name(shape.dtype)},
                    {"shape", write_json(shape.dims)},
                    {"data_offsets", {end, end + bytes}}};
    layout.offsets.push_back(end);
    end += bytes;
  }
  // Spaces align the data.
  std::string text = dump_json(header);
  std::int64_t const length = ceil_div(std::ssize(text), HEADER_LENGTH_BYTES) * HEADER_LENGTH_BYTES;
  text.resize(length, ' ');
  layout.start = std::string(reinterpret_cast<char const*>(&length), sizeof length) + text;
  for (std::int64_t& offset : layout.offsets) {
    offset += std::ssize(layout.start);
  }
  return layout;
}

}  // namespace shardwise::kernels

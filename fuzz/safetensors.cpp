// Any bytes, read as a safetensors file, give an error or tensors that lie inside the file.

#include <cstdlib>

#include <shardwise/kernels/safetensors.h>

extern "C" int LLVMFuzzerTestOneInput(std::uint8_t const* data, std::size_t size) {
  using namespace shardwise;
  std::string_view const file{reinterpret_cast<char const*>(data), size};
  Parsed<std::int64_t> const length = kernels::read_header_length(file, std::ssize(file));
  if (!length) {
    return 0;
  }
  Parsed<kernels::StoredTensors> const tensors =
      kernels::parse_header(file.substr(kernels::HEADER_LENGTH_BYTES, *length), std::ssize(file));
  Range const after_header{kernels::HEADER_LENGTH_BYTES + *length, std::ssize(file)};
  for (auto const& [name, tensor] : tensors.value_or(kernels::StoredTensors{})) {
    TensorShape const shape{{tensor.dims.begin(), tensor.dims.end()},
                            parse_enum<DataType>(tensor.dtype).value_or(DataType::F32)};
    bool const is_readable = validate(shape) && tensor.has_shape(shape);
    if (!after_header.contains(tensor.bytes) || tensor.describe().empty() ||
        (is_readable && get_size_in_bytes(shape) != tensor.bytes.size())) {
      std::abort();
    }
  }
  return 0;
}

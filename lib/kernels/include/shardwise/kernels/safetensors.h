#pragma once

#include <map>

#include <shardwise/kernels/tensor.h>

// The header of a safetensors file: eight bytes that give its length, then JSON that lists the tensors.

namespace shardwise::kernels {

inline constexpr std::int64_t HEADER_LENGTH_BYTES = 8;
inline constexpr std::int64_t MAX_HEADER_BYTES = 16 << 20;

struct StoredTensor {
  std::string dtype;  ///< As the file spells it, since it may hold types that pooling has no use for.
  std::vector<std::int64_t> dims;
  Range bytes{};  ///< In the file.

  bool has_shape(TensorShape const& shape) const;
  /// `F32[2, 3]`
  std::string describe() const;

  auto operator<=>(StoredTensor const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("dtype", &StoredTensor::dtype), required("dims", &StoredTensor::dims),
                      required("bytes", &StoredTensor::bytes)};
  }
};

using StoredTensors = std::map<std::string, StoredTensor>;

/// From a file's first bytes, which are all of it if it has fewer than eight.
Parsed<std::int64_t> read_header_length(std::string_view start, std::int64_t file_size);

/// Checks that the tensors fill the rest of the file exactly, and that each has the bytes that its shape
/// takes.
Parsed<StoredTensors> parse_header(std::string_view header, std::int64_t file_size);

struct FileLayout {
  std::string start;                  ///< The length and the header.
  std::vector<std::int64_t> offsets;  ///< Of each tensor in the file.

  auto operator<=>(FileLayout const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("start", &FileLayout::start), required("offsets", &FileLayout::offsets)};
  }
};

/// For tensors in this order, in which none may have larger elements than the one before.
KernelResult<FileLayout> lay_out_file(std::vector<std::pair<std::string, TensorShape>> const& tensors);

}  // namespace shardwise::kernels

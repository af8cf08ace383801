#pragma once

#include "framework/files.h"
#include "kernels/safetensors.h"

// Reads and writes boxes of the tensors in a file, so that no process needs a whole tensor.
// Errors here name the file.

namespace shardwise::cli {

class TensorReader {
 public:
  static Parsed<TensorReader> open(std::string const& path);

  bool has(std::string const& name) const { return tensors_.contains(name); }
  Parsed<void> require(std::string const& name, TensorShape const& shape) const;

  /// From a tensor that `require` accepted.
  Parsed<void> read(std::string const& name, Box const& box, kernels::TensorView const& piece) const;

 private:
  Parsed<void> read_bytes(std::int64_t offset, std::span<std::byte> bytes) const;
  Parsed<StoredTensors> read_header(std::int64_t file_size) const;

  std::string name_;
  InputFile file_;
  StoredTensors tensors_;
};

/// Writes `piece`, which is `box` of the tensor of sizes `dims` that starts at `offset` of an existing file.
/// Other processes may be writing other boxes. Errors call the file `name`.
Parsed<void> write_piece(std::string const& path, std::string const& name, std::int64_t offset,
                         Dims const& dims, Box const& box, kernels::ConstTensorView const& piece);

}  // namespace shardwise::cli

#pragma once

#include <shardwise/kernels/job.h>
#include <shardwise/kernels/safetensors.h>

// Reads and writes pieces of the tensors in a file, so that no process needs a whole tensor.
// Errors here name the file.

namespace shardwise::kernels {

class TensorReader {
 public:
  static KernelResult<TensorReader> open(OpenFile const& file);

  bool has(std::string const& name) const { return tensors_.contains(name); }
  KernelStatus require(std::string const& name, TensorShape const& shape) const;

  /// From a tensor that `require` accepted.
  KernelStatus read(std::string const& name, Region const& region, TensorView const& piece) const;

 private:
  KernelStatus read_bytes(std::int64_t offset, std::span<std::byte> bytes) const;
  KernelResult<StoredTensors> read_header(std::int64_t file_size) const;

  OpenFile file_;
  StoredTensors tensors_;
};

/// At the file's present position, so it may be a pipe.
KernelStatus append(OpenFile const& file, std::span<std::byte const> bytes);

/// Writes `piece`, which is `region` of the tensor of sizes `dims` that starts at `offset` of the file.
KernelStatus write_piece(OpenFile const& file, std::int64_t offset, Dims const& dims, Region const& region,
                         ConstTensorView const& piece);

}  // namespace shardwise::kernels

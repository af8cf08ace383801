#pragma once

#include <shardwise/kernels/sharded.h>

#include "elements.h"

namespace shardwise::kernels {

/// Dense memory that holds one box of a tensor.
struct Block {
  Box box{};
  DataType dtype = DataType::F32;
  std::byte* data = nullptr;

  /// Where the first element of `part` is.
  std::byte* find(Box const& part) const;
  void clear() const;
};

/// A block that owns its memory.
struct OwnedBlock {
  Tensor storage;
  Block block;

  static KernelResult<OwnedBlock> allocate(Box const& box, DataType dtype);

  std::span<std::byte> bytes() { return storage.view().bytes; }
};

/// These work on the part that two blocks have in common, if any.
void copy_overlap(Block const& from, Block const& to);
void add_overlap(Block const& from, Block const& to);

}  // namespace shardwise::kernels

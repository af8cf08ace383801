#pragma once

#include "sharded/blocks.h"
#include "sharded/transport.h"

namespace shardwise::kernels {

/// One end of a transfer of the halo plan.
struct Halo {
  int64_t peer = 0;
  OwnedBlock buffer;
};

/// A task's piece of an input, with the halos that go to and from it.
struct HeldInput {
  int64_t task = 0;
  Block piece{};
  std::vector<Halo> lent{};      ///< Parts of this piece that others read.
  std::vector<Halo> borrowed{};  ///< Parts of other pieces that this task reads.

  void start_lending(Transport& transport);
  /// After the halos have arrived.
  KernelResult<OwnedBlock> gather(Box const& box) const;

  /// Sends each owner its share of `gradients`, which then take the place of the halos.
  void start_returning(std::span<OwnedBlock const> gradients, Transport& transport);
  void add_returned(Block const& input_grad) const;
};

}  // namespace shardwise::kernels

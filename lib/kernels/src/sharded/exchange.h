#pragma once

#include <shardwise/kernels/sharded.h>

#include "cpu/partials.h"
#include "sharded/transport.h"

namespace shardwise::kernels {

/// A task that runs in this process, in the group whose pieces one window spans.
struct Member {
  int64_t task = 0;
  Partials* partials = nullptr;
};

/// Leaves each member with the partials of its whole group. They are merged up a tree and handed back down
/// it, so all get the same bits, in rounds that grow as the logarithm of the group. After a failure every
/// message is still sent.
KernelStatus exchange_partials(ShardedPool const& pool, std::span<Member const> members,
                               Transport& transport);

}  // namespace shardwise::kernels

#include "sharded/exchange.h"

namespace shardwise::kernels {
namespace {

/// In the round of `distance`, a member's partner is that many places before or after it.
struct Partner {
  int64_t task = 0;
  bool is_parent = false;
};

std::optional<Partner> find_partner(ShardedPool const& pool, Member const& member, int64_t distance) {
  Exchange const& exchange = pool.tasks()[member.task].exchanges[0];
  int64_t const other = exchange.member ^ distance;
  if (exchange.member % distance != 0 || other >= exchange.group_size) {
    return std::nullopt;
  }
  return Partner{get_group_member(pool.grid(), exchange, other), other < exchange.member};
}

void run_round(ShardedPool const& pool, std::span<Member const> members, int64_t distance, bool is_upward,
               Transport& transport) {
  for (Member const& member : members) {
    if (std::optional<Partner> const partner = find_partner(pool, member, distance)) {
      if (partner->is_parent == is_upward) {
        transport.send(member.task, partner->task, member.partials->own());
      } else {
        transport.receive(partner->task, member.task,
                          is_upward ? member.partials->others() : member.partials->own());
      }
    }
  }
  transport.wait();
}

}  // namespace

KernelStatus exchange_partials(ShardedPool const& pool, std::span<Member const> members,
                               Transport& transport) {
  int64_t const group_size = pool.tasks()[0].exchanges[0].group_size;
  KernelStatus status;
  int64_t distance = 1;
  for (; distance < group_size; distance *= 2) {
    run_round(pool, members, distance, true, transport);
    for (Member const& member : members) {
      if (std::optional<Partner> const partner = find_partner(pool, member, distance);
          status && partner && !partner->is_parent) {
        status = member.partials->merge();
      }
    }
  }
  for (distance /= 2; distance > 0; distance /= 2) {
    run_round(pool, members, distance, false, transport);
  }
  return status;
}

}  // namespace shardwise::kernels

#include "sharded/halos.h"

namespace shardwise::kernels {
namespace {

void start_messages(int64_t task, std::vector<Halo>& outgoing, std::vector<Halo>& incoming,
                    Transport& transport) {
  for (Halo& halo : incoming) {
    transport.receive(halo.peer, task, halo.buffer.bytes());
  }
  for (Halo& halo : outgoing) {
    transport.send(task, halo.peer, halo.buffer.bytes());
  }
}

}  // namespace

void HeldInput::start_lending(Transport& transport) {
  for (Halo const& halo : lent) {
    copy_overlap(piece, halo.buffer.block);
  }
  start_messages(task, lent, borrowed, transport);
}

KernelResult<OwnedBlock> HeldInput::gather(Box const& box) const {
  SHARDWISE_ASSIGN(OwnedBlock gathered, OwnedBlock::allocate(box, piece.dtype));
  copy_overlap(piece, gathered.block);
  for (Halo const& halo : borrowed) {
    copy_overlap(halo.buffer.block, gathered.block);
  }
  return gathered;
}

void HeldInput::start_returning(std::span<OwnedBlock const> gradients, Transport& transport) {
  for (Halo const& halo : borrowed) {
    halo.buffer.block.clear();
    for (OwnedBlock const& gradient : gradients) {
      add_overlap(gradient.block, halo.buffer.block);
    }
  }
  start_messages(task, borrowed, lent, transport);
}

void HeldInput::add_returned(Block const& input_grad) const {
  for (Halo const& halo : lent) {
    add_overlap(halo.buffer.block, input_grad);
  }
}

}  // namespace shardwise::kernels

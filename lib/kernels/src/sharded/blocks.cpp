#include "sharded/blocks.h"

namespace shardwise::kernels {
namespace {

int64_t get_offset(Box const& block, Box const& part) {
  int64_t offset = 0;
  for (int dim = 0; dim < block.size(); ++dim) {
    offset = offset * block[dim].size() + part[dim].begin - block[dim].begin;
  }
  return offset;
}

}  // namespace

void for_each_run(Box const& box, Box const& a, Box const& b,
                  std::function<void(int64_t, int64_t, int64_t)> const& visit) {
  if (std::any_of(box.begin(), box.end(), [](Range range) { return range.empty(); })) {
    return;
  }
  // A run takes the innermost dimensions that both blocks hold just so, and the range of one more.
  int outer = box.size();
  int64_t length = 1;
  for (bool is_whole = true; is_whole && outer > 0;) {
    --outer;
    length *= box[outer].size();
    is_whole = box[outer] == a[outer] && box[outer] == b[outer];
  }
  if (outer == 0) {
    visit(get_offset(a, box), get_offset(b, box), length);
    return;
  }
  // Runs can be as short as one element, so along the next dimension their offsets are only stepped.
  Box next = box;
  ++next[--outer].begin;
  int64_t const a_pitch = get_offset(a, next) - get_offset(a, box);
  int64_t const b_pitch = get_offset(b, next) - get_offset(b, box);
  for (Box rest = box;;) {
    int64_t const a_offset = get_offset(a, rest);
    int64_t const b_offset = get_offset(b, rest);
    for (int64_t run = 0; run < box[outer].size(); ++run) {
      visit(a_offset + run * a_pitch, b_offset + run * b_pitch, length);
    }
    int dim = outer - 1;
    for (; dim >= 0 && ++rest[dim].begin == box[dim].end; --dim) {
      rest[dim] = box[dim];
    }
    if (dim < 0) {
      return;
    }
  }
}

void for_each_run(Region const& region, Dims const& dims,
                  std::function<void(int64_t, int64_t, int64_t)> const& visit) {
  // For each box of the region, the piece is taken as a block that is shifted to hold the box in its place.
  Box box = region;
  Box shifted = region;
  std::function<void(int)> const visit_from = [&](int dim) {
    if (dim == region.size()) {
      for_each_run(box, get_whole_box(dims), shifted, visit);
      return;
    }
    int64_t stored = 0;
    for (Range const run : region.runs(dim)) {
      box[dim] = run;
      shifted[dim] = {run.begin - stored, run.begin - stored + region[dim].size()};
      visit_from(dim + 1);
      stored += run.size();
    }
  };
  visit_from(0);
}

std::byte* Block::find(Box const& part) const {
  return data + get_offset(box, part) * size_of(dtype);
}

void Block::clear() const {
  std::fill_n(data, get_num_elements(box) * size_of(dtype), std::byte{});
}

KernelResult<OwnedBlock> OwnedBlock::allocate(Box const& box, DataType dtype) {
  SHARDWISE_ASSIGN(Tensor storage, Tensor::allocate({get_dims(box), dtype}));
  Block const block{box, dtype, storage.view().bytes.data()};
  return OwnedBlock{std::move(storage), block};
}

void copy_overlap(Block const& from, Block const& to) {
  int64_t const size = size_of(from.dtype);
  for_each_run(intersect(from.box, to.box), from.box, to.box,
               [&](int64_t source, int64_t target, int64_t count) {
                 std::memcpy(to.data + target * size, from.data + source * size, count * size);
               });
}

void add_overlap(Block const& from, Block const& to) {
  visit_floating(from.dtype, [&]<typename T>(T) {
    auto const* const terms = reinterpret_cast<T const*>(from.data);
    auto* const sums = reinterpret_cast<T*>(to.data);
    for_each_run(intersect(from.box, to.box), from.box, to.box,
                 [&](int64_t source, int64_t target, int64_t count) {
                   std::transform(terms + source, terms + source + count, sums + target, sums + target,
                                  [](T a, T b) { return narrow<T>(static_cast<double>(a) + b); });
                 });
  });
}

}  // namespace shardwise::kernels

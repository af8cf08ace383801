#include "sharded/parts.h"

namespace shardwise::kernels {
namespace {

/// The windows whose whole reach within the input lies in `owned`.
Range get_interior_windows(PoolProblem const& whole, int axis, Range owned) {
  int64_t const size = whole.axes[axis].input_size;
  return {owned.begin == 0 ? 0 : whole.get_windows_meeting(axis, {0, owned.begin}).end,
          owned.end == size ? whole.axes[axis].output_size
                            : whole.get_windows_meeting(axis, {owned.end, size}).begin};
}

}  // namespace

TaskSplitter::TaskSplitter(ShardedPool const& pool)
    : pool_(pool),
      whole_(make_problem(pool.attrs(), get_reduced_shape(pool.input()), get_reduced_shape(pool.output()))),
      first_axis_(5 - pool.input().rank()),
      first_dim_(get_first_spatial_dim(pool.attrs().layout())) {
  for (int axis = first_axis_; axis <= WIDTH; ++axis) {
    if (is_spanned(axis)) {
      whole_.places[axis].spanned_divisor = whole_.get_divisor(axis, 0);
    }
  }
}

bool TaskSplitter::is_spanned(int axis) const {
  return pool_.input().dims[get_dim(axis)].degree != pool_.output().dims[get_dim(axis)].degree;
}

Box TaskSplitter::get_box(Region const& region) const {
  Box box = get_whole_box(get_dims(region));
  for (int axis = first_axis_; axis <= WIDTH; ++axis) {
    box[get_dim(axis)] = region[get_dim(axis)];
  }
  return box;
}

PoolPart TaskSplitter::make_part(Box const& reads, Box const& makes, Box const& piece) const {
  PoolPart part{reads, makes, whole_};
  part.problem.set_planes(get_dims(piece), pool_.attrs().layout());
  for (int axis = first_axis_; axis <= WIDTH; ++axis) {
    int const dim = get_dim(axis);
    if (whole_.unpools) {
      part.problem.crop(axis, makes[dim], reads[dim]);
    } else {
      part.problem.crop(axis, reads[dim], makes[dim]);
    }
    part.problem.stored_output_sizes[axis] = (whole_.unpools ? reads : piece)[dim].size();
  }
  return part;
}

TaskParts TaskSplitter::split(int64_t task) const {
  TaskPieces const& pieces = pool_.tasks()[task];
  Box const owned = get_box(pieces.inputs[0].box);
  Box const made = get_box(pieces.outputs[0].box);
  Box const reads = get_box(pieces.reads[0]);
  TaskParts parts{make_part(owned, made, made), {}, {}};
  bool has_work = get_num_elements(made) > 0 && get_num_elements(reads) > 0;
  for (int axis = first_axis_; axis <= WIDTH; ++axis) {
    has_work = has_work && (!is_spanned(axis) || parts.own.problem.get_taps(axis, 0).count > 0);
  }
  if (!has_work) {
    return parts;
  }
  if (intersect(owned, reads) == reads) {
    parts.interior = parts.own;
  } else if (whole_.unpools || pool_.grid().needs_exchange() || get_num_elements(owned) == 0) {
    parts.borders.push_back(make_part(reads, made, made));
  } else {
    peel_borders(reads, parts);
  }
  return parts;
}

PoolProblem TaskSplitter::get_unsplit_problem(int64_t task) const {
  Box const made = get_box(pool_.tasks()[task].outputs[0].box);
  return make_border(get_box(pool_.tasks()[task].reads[0]), made, made).problem;
}

PoolPart TaskSplitter::make_border(Box reads, Box const& makes, Box const& piece) const {
  for (int axis = first_axis_; axis <= WIDTH; ++axis) {
    if (!is_spanned(axis)) {
      reads[get_dim(axis)] = whole_.get_needed_range(axis, makes[get_dim(axis)]);
    }
  }
  return make_part(reads, makes, piece);
}

/// Axis by axis, so the corners belong to the outer axes.
void TaskSplitter::peel_borders(Box const& reads, TaskParts& parts) const {
  Box const& owned = parts.own.reads;
  Box const& made = parts.own.makes;
  Box rest = made;
  for (int axis = first_axis_; axis <= WIDTH; ++axis) {
    int const dim = get_dim(axis);
    if (owned[dim].contains(reads[dim])) {
      continue;
    }
    Range const inner = intersect(made[dim], get_interior_windows(whole_, axis, owned[dim]));
    if (inner.empty()) {
      parts.borders.push_back(make_border(reads, rest, made));
      return;
    }
    for (Range const side : {Range{made[dim].begin, inner.begin}, Range{inner.end, made[dim].end}}) {
      if (!side.empty()) {
        rest[dim] = side;
        parts.borders.push_back(make_border(reads, rest, made));
      }
    }
    rest[dim] = inner;
  }
  parts.interior = make_part(owned, rest, made);
}

}  // namespace shardwise::kernels

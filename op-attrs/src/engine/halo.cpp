#include <shardwise/op-attrs/halo.h>

#include <shardwise/op-attrs/tasks.h>

#include "engine/reads.h"
#include "engine/roles.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

HaloDim get_halo_dim(SlidingWindow const& sliding, int dim, Cut const& cut) {
  HaloDim halo{.dim = dim};
  halo.pieces.reserve(get_degree(cut));
  for (std::int64_t piece = 0, degree = get_degree(cut); piece < degree; ++piece) {
    Range const owns = get_piece_range(sliding.axes.input.size, cut, piece);
    Range const outputs = get_piece_range(sliding.axes.output.size, cut, piece);
    halo.pieces.push_back(
        {owns, outputs.empty() ? Range{owns.end, owns.end} : get_needed_range(sliding, outputs)});
  }
  return halo;
}

/// Each needed element once, in ascending order.
InlineVector<Range, 2> get_distinct_runs(Range needs, std::int64_t size) {
  if (needs.size() >= size) {
    return {Range{0, size}};
  }
  if (!needs.empty() && Range{0, size}.contains(needs)) {
    return {needs};
  }
  Runs wrapped = wrap_around(needs, size);
  std::reverse(wrapped.begin(), wrapped.end());
  return {wrapped.begin(), wrapped.end()};
}

/// Adds the transfers that one task receives of one input.
class TransferFinder {
 public:
  TransferFinder(Signature const& signature, TaskGrid const& grid, HaloPlan& plan, std::int64_t receiver,
                 int input)
      : signature_(signature),
        grid_(grid),
        plan_(plan),
        receiver_(receiver),
        input_(input),
        position_(unravel(receiver, grid.degrees)),
        sender_(position_),
        region_(get_reads(signature, grid, position_, input)) {}

  /// From every other task that owns part of what it reads.
  Status add_all() {
    std::ptrdiff_t const first = std::ssize(plan_.transfers);
    SHARDWISE_TRY(add(0));
    std::sort(plan_.transfers.begin() + first, plan_.transfers.end());
    return {};
  }

 private:
  /// Tries each owner along this dimension of the halo, and along those after it.
  Status add(std::size_t halo_index) {
    if (halo_index == plan_.dims.size()) {
      return add_transfer(ravel(sender_, grid_.degrees), region_);
    }
    std::vector<HaloPiece> const& pieces = plan_.dims[halo_index].pieces;
    Axis const axis = signature_.inputs[0].axes[plan_.dims[halo_index].dim];
    int const dim = find_dim(signature_.input_at(input_).axes, axis.factor);
    if (dim < 0) {
      return add(halo_index + 1);
    }
    if (region_.is_broken(dim)) {
      region_.set_runs(dim, {});
    }
    for (Range const needs : get_distinct_runs(pieces[position_[axis.factor]].needs, axis.size)) {
      auto owner = std::partition_point(pieces.begin(), pieces.end(), [&](HaloPiece const& piece) {
        return piece.owns.end <= needs.begin;
      });
      for (; owner != pieces.end() && owner->owns.begin < needs.end; ++owner) {
        if (!owner->owns.empty()) {
          region_[dim] = intersect(needs, owner->owns);
          sender_[axis.factor] = owner - pieces.begin();
          SHARDWISE_TRY(add(halo_index + 1));
        }
      }
    }
    return {};
  }

  Status add_transfer(std::int64_t sender, Region const& region) {
    std::int64_t bytes = sender == receiver_ ? 0 : get_num_elements(region);
    if (bytes == 0) {
      return {};
    }
    if (plan_.transfers.size() == MAX_HALO_TRANSFERS) {
      return blame(signature_, refuse(Problem::OVER_LIMIT, "the number of transfers", MAX_HALO_TRANSFERS));
    }
    if (!convert_to_bytes(bytes, signature_.input_at(input_).dtype) ||
        __builtin_add_overflow(plan_.total_bytes, bytes, &plan_.total_bytes)) {
      return blame(signature_, refuse_at({"the halo"}, Problem::COUNT_OVERFLOWS, "bytes"));
    }
    plan_.transfers.push_back({sender, receiver_, region, bytes, input_});
    return {};
  }

  Signature const& signature_;
  TaskGrid const& grid_;
  HaloPlan& plan_;
  std::int64_t receiver_;
  int input_;
  GridPosition position_;
  GridPosition sender_;
  Region region_;
};

}  // namespace

std::vector<HaloDim> get_halo_dims(Signature const& signature, TaskGrid const& grid) {
  std::vector<HaloDim> dims;
  for (int dim = 0; grid.needs_halo() && dim < signature.inputs[0].axes.size(); ++dim) {
    if (int const factor = signature.inputs[0].axes[dim].factor; grid.halo_factors.contains(factor)) {
      dims.push_back(
          get_halo_dim(signature.windows[signature.factors[factor].window], dim, grid.get_cut(factor)));
    }
  }
  return dims;
}

Result<HaloPlan> get_halo_plan(Signature const& signature, TaskGrid const& grid) {
  HaloPlan plan;
  SHARDWISE_ASSIGN(plan.output, get_output_shape(signature, grid, 0));
  if (!grid.needs_halo()) {
    return plan;
  }
  SHARDWISE_TRY(check_tasks_can_be_listed(signature, grid));
  plan.dims = get_halo_dims(signature, grid);
  plan.transfers.reserve(grid.task_count);

  bool const may_be_idle = has_empty_piece(plan.output);
  for (std::int64_t task = 0; task < grid.task_count; ++task) {
    if (may_be_idle) {
      SHARDWISE_ASSIGN(TaskPieces const pieces, get_task_pieces(signature, grid, task));
      if (pieces.is_idle()) {
        continue;
      }
    }
    for (int input = 0; input < signature.input_count(); ++input) {
      if (!(get_factors(signature.input_at(input).axes) & grid.halo_factors).empty()) {
        SHARDWISE_TRY(TransferFinder{signature, grid, plan, task, input}.add_all());
      }
    }
  }
  return plan;
}

}  // namespace shardwise

#include <shardwise/op-attrs/halo.h>

#include <shardwise/op-attrs/tasks.h>

#include "engine/roles.h"
#include "shape_checks.h"

namespace shardwise {
namespace {

HaloDim get_halo_dim(SlidingWindow const& sliding, int dim, std::int64_t degree) {
  HaloDim halo{.dim = dim};
  for (std::int64_t piece = 0; piece < degree; ++piece) {
    Range const outputs = get_piece_range(sliding.axes.output.size, degree, piece);
    halo.pieces.push_back({.owns = get_piece_range(sliding.axes.input.size, degree, piece),
                           .needs = get_needed_range(sliding.window, sliding.axes.input.size, outputs)});
  }
  return halo;
}

/// Adds a transfer to `receiver` from every other task that owns part of `box`.
class TransferFinder {
 public:
  TransferFinder(Signature const& signature, TaskGrid const& grid, HaloPlan& plan)
      : signature_(signature), grid_(grid), plan_(plan) {}

  Status add(std::int64_t receiver, Box box, GridPosition sender, std::size_t halo_index = 0) {
    if (halo_index == plan_.dims.size()) {
      return add_transfer(ravel(sender, grid_.degrees), receiver, box);
    }
    HaloDim const& halo = plan_.dims[halo_index];
    Range const needs = box[halo.dim];
    std::int64_t const step = halo.pieces[0].owns.size();
    for (std::int64_t owner = needs.begin / step; owner <= (needs.end - 1) / step; ++owner) {
      box[halo.dim] = intersect(needs, halo.pieces[static_cast<std::size_t>(owner)].owns);
      sender[signature_.inputs[0].axes[halo.dim].factor] = owner;
      SHARDWISE_TRY(add(receiver, box, sender, halo_index + 1));
    }
    return {};
  }

 private:
  Status add_transfer(std::int64_t sender, std::int64_t receiver, Box const& box) {
    if (sender == receiver) {
      return {};
    }
    if (plan_.transfers.size() == MAX_HALO_TRANSFERS) {
      return blame(signature_, refuse(Problem::OVER_LIMIT, "the number of transfers", MAX_HALO_TRANSFERS));
    }
    std::int64_t bytes = get_num_elements(box);
    if (!multiply(bytes, size_of(signature_.inputs[0].dtype)) ||
        __builtin_add_overflow(plan_.total_bytes, bytes, &plan_.total_bytes)) {
      return blame(signature_, refuse_at({"the halo"}, Problem::COUNT_OVERFLOWS, "bytes"));
    }
    plan_.transfers.push_back({sender, receiver, box, bytes});
    return {};
  }

  Signature const& signature_;
  TaskGrid const& grid_;
  HaloPlan& plan_;
};

}  // namespace

std::vector<HaloDim> get_halo_dims(Signature const& signature, TaskGrid const& grid) {
  std::vector<HaloDim> dims;
  for (int dim = 0; grid.needs_halo() && dim < signature.inputs[0].axes.size(); ++dim) {
    if (int const factor = signature.inputs[0].axes[dim].factor; grid.halo_factors.contains(factor)) {
      dims.push_back(
          get_halo_dim(signature.windows[signature.factors[factor].window], dim, grid.degrees[factor]));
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
  TransferFinder finder{signature, grid, plan};
  for (std::int64_t task = 0; task < grid.task_count; ++task) {
    SHARDWISE_ASSIGN(TaskPieces const pieces, get_task_pieces(signature, grid, task));
    SHARDWISE_TRY(finder.add(task, pieces.reads[0], unravel(task, grid.degrees)));
  }
  return plan;
}

}  // namespace shardwise

#include <set>
#include <unordered_map>

#include <shardwise/op-attrs/layout_filter.h>

#include "engine/grid_axes.h"
#include "engine/roles.h"
#include "mesh/axis_cuts.h"
#include "mesh/operand_placing.h"

namespace shardwise {
namespace {

/// Gives each mesh axis in turn to every grid axis that has room for it, and then every choice of blocks.
class LayoutSearch {
 public:
  LayoutSearch(Signature const& signature, Mesh const& mesh, Allowances allowances,
               std::span<BlockChoice const> blocks, GridAxesFilter const& filter, LayoutVisitor const& visit)
      : signature_(signature),
        filter_(filter),
        visit_(visit),
        mesh_(mesh),
        allowances_(allowances),
        most_(get_largest_degrees(signature, allowances)),
        placer_(signature),
        degrees_(GridPosition::filled(most_.size(), 1)) {
    for (std::int64_t const size : mesh) {
      has_equal_axes_ |= size > 1 && std::count(mesh.begin(), mesh.end(), size) > 1;
    }
    if (!allowances.any_cut) {
      return;
    }
    choices_.insert(blocks.begin(), blocks.end());
    for (int factor = 0; factor < signature.factors.size(); ++factor) {
      for (Blocks const& implied : get_block_choices(signature, factor)) {
        choices_.insert({factor, implied});
      }
    }
    std::erase_if(choices_, [](BlockChoice const& choice) { return is_one_block(choice.blocks); });
  }

  Status choose_grid_axes() {
    if (grid_axes_.size() == mesh_.size()) {
      cuts_tried_.clear();
      return choose_blocks();
    }
    std::int64_t const size = mesh_[grid_axes_.size()];
    for (int axis = size == 1 ? degrees_.size() - 1 : 0; axis < degrees_.size() && !is_stopped_; ++axis) {
      if (degrees_[axis] * size <= most_[axis]) {
        degrees_[axis] *= size;
        grid_axes_.push_back(axis);
        if (!filter_ || filter_(grid_axes_)) {
          SHARDWISE_TRY(choose_grid_axes());
        }
        grid_axes_.pop_back();
        degrees_[axis] /= size;
      }
    }
    return {};
  }

 private:
  Status choose_blocks() {
    if (chosen_.size() == mesh_.size()) {
      return try_choices();
    }
    int const factor = grid_axes_[chosen_.size()];
    chosen_.push_back({});
    SHARDWISE_TRY(choose_blocks());
    for (auto choice = choices_.lower_bound({factor});
         choice != choices_.end() && choice->factor == factor && !is_stopped_; ++choice) {
      chosen_.back() = choice->blocks;
      SHARDWISE_TRY(choose_blocks());
    }
    chosen_.pop_back();
    return {};
  }

  /// Each axis's level, with as many of its chosen blocks as the axes before it leave to a device. Empty if
  /// one of those cuts through a block.
  std::optional<PlacedLevels> get_levels(MeshAxes const& order) const {
    PlacedLevels levels;
    for (int first = 0, last = 0;
         first < order.size() && grid_axes_[order[first]] < signature_.factors.size(); first = last) {
      int const factor = grid_axes_[order[first]];
      Cut cut;
      for (; last < order.size() && grid_axes_[order[last]] == factor; ++last) {
        Blocks blocks = chosen_[order[last]];
        if (last > first && blocks == chosen_[order[last - 1]]) {
          blocks = cut.back().blocks;
        } else if (last > first && cuts_within(blocks, cut.back().blocks, get_degree(cut))) {
          blocks.count /= static_cast<int>(get_degree(cut));
        } else if (last > first) {
          return std::nullopt;
        }
        cut.push_back({mesh_[order[last]], blocks});
      }
      replace_cut(levels, factor, cut);
    }
    return levels;
  }

  /// The same for all choices that differ only in which of several equally large mesh axes does what.
  std::uint64_t get_grid_key(MeshAxes const& order) const {
    static_assert(MAX_GRID_AXES * MAX_MESH_AXES <= 256 && MAX_MESH_AXES <= 8);
    std::uint64_t key = 0;
    for (int const axis : order) {
      auto const first_alike = std::find(mesh_.begin(), mesh_.end(), mesh_[axis]) - mesh_.begin();
      key = key * 256 + static_cast<std::uint64_t>(first_alike * MAX_GRID_AXES + grid_axes_[axis]);
    }
    return key;
  }

  Status try_choices() {
    MeshAxes const order = sort_by_grid_axis(grid_axes_, [&](int axis) { return chosen_[axis].count; });
    bool const has_no_blocks = std::all_of(chosen_.begin(), chosen_.end(), is_one_block);
    if (!choices_.empty()) {
      // Cutting inside the only block that is left repeats a plain cut.
      std::optional<PlacedLevels> const levels = get_levels(order);
      if (!levels || !cuts_tried_.emplace(order, *levels).second) {
        return count_refusal();
      }
    }
    layout_.grid_axes = grid_axes_;
    layout_.cut_order = order;

    bool is_valid = false;
    std::uint64_t const key = get_grid_key(order);
    if (auto const known = has_no_blocks ? grids_.find(key) : grids_.end(); known == grids_.end()) {
      SHARDWISE_ASSIGN(is_valid, ask_rules(allowances_.any_cut ? *get_levels(order) : PlacedLevels{}));
      if (has_no_blocks && has_equal_axes_ && grids_.size() < MAX_KEPT_GRIDS) {
        grids_.emplace(key, is_valid ? std::optional{layout_.grid} : std::nullopt);
      }
    } else if (known->second) {
      layout_.grid = *known->second;
      is_valid = placer_.place(layout_);
    }
    if (!is_valid) {
      return count_refusal();
    }
    is_stopped_ = !visit_(layout_);
    return {};
  }

  /// Makes `layout_` that of the present choices, if they are valid.
  Result<bool> ask_rules(PlacedLevels const& levels) {
    Result<Parallelization> const shapes = get_parallelization(signature_, degrees_, levels, allowances_);
    if (!shapes) {
      return shapes.error().problem == Problem::OVER_LIMIT ? Result<bool>{tl::unexpect, shapes.error()}
                                                           : false;
    }
    if (layout_.outputs.empty()) {
      OperandPlacer::add_operands(*shapes, mesh_, layout_);
    }
    layout_.grid = shapes->grid;
    return placer_.place(layout_) && OperandPlacer::has_pieces(layout_, *shapes);
  }

  /// A visitor can stop a long search only when it finds something, so the work on the rest is limited.
  Status count_refusal() {
    refused_shapes_ += signature_.input_count() + signature_.output_count();
    if (refused_shapes_ > MAX_REFUSED_SHAPES) {
      return blame(signature_, refuse(Problem::OVER_LIMIT, "the invalid shape count", MAX_REFUSED_SHAPES));
    }
    return {};
  }

  static constexpr std::size_t MAX_KEPT_GRIDS = 1 << 15;
  static constexpr std::int64_t MAX_REFUSED_SHAPES = 1 << 23;

  Signature const& signature_;
  GridAxesFilter const& filter_;
  LayoutVisitor const& visit_;
  Mesh mesh_;
  Allowances allowances_;
  GridPosition most_;
  OperandPlacer placer_;
  bool has_equal_axes_ = false;
  std::set<BlockChoice> choices_;

  GridPosition degrees_;
  MeshAxes grid_axes_;
  InlineVector<Blocks, MAX_MESH_AXES> chosen_;
  std::set<std::pair<MeshAxes, PlacedLevels>> cuts_tried_;
  /// By `get_grid_key`, what the rules said of choices without blocks.
  std::unordered_map<std::uint64_t, std::optional<TaskGrid>> grids_;
  std::int64_t refused_shapes_ = 0;
  bool is_stopped_ = false;
  OperatorLayout layout_;
};

}  // namespace

Status for_each_valid_layout(Signature const& signature, Mesh const& mesh, Allowances allowances,
                             LayoutVisitor const& visit, std::span<BlockChoice const> blocks,
                             GridAxesFilter const& filter) {
  SHARDWISE_TRY(require_no_communication(signature, "layout on a fixed mesh"));
  SHARDWISE_TRY(validate(mesh));
  for (BlockChoice const& choice : blocks) {
    if (choice.factor < 0 || choice.factor >= signature.factors.size()) {
      return blame(signature,
                   refuse(Problem::NO_SUCH_INDEX, "factor", choice.factor, signature.factors.size()));
    }
    SHARDWISE_TRY(validate(Cut{{1, choice.blocks}}));
  }
  return LayoutSearch{signature, mesh, allowances, blocks, filter, visit}.choose_grid_axes();
}

Result<std::vector<OperatorLayout>> get_filtered_layouts(Signature const& signature, Mesh const& mesh,
                                                         Allowances allowances,
                                                         std::span<BlockChoice const> blocks,
                                                         GridAxesFilter const& filter) {
  std::int64_t const most = MAX_LISTED_SHAPES / (signature.input_count() + signature.output_count());
  std::vector<OperatorLayout> layouts;
  auto const keep = [&](OperatorLayout const& layout) {
    layouts.push_back(layout);
    return std::ssize(layouts) <= most;
  };
  SHARDWISE_TRY(for_each_valid_layout(signature, mesh, allowances, keep, blocks, filter));
  if (std::ssize(layouts) > most) {
    return blame(signature, refuse(Problem::OVER_LIMIT, "the number of shapes", MAX_LISTED_SHAPES));
  }
  return layouts;
}

Result<std::vector<OperatorLayout>> get_valid_layouts(Signature const& signature, Mesh const& mesh,
                                                      Allowances allowances,
                                                      std::span<BlockChoice const> blocks) {
  return get_filtered_layouts(signature, mesh, allowances, blocks, {});
}

}  // namespace shardwise

#include "search/candidates.h"

#include <shardwise/op-attrs/layout_filter.h>
#include <shardwise/op-attrs/placement_text.h>

#include "search/wanted_blocks.h"
#include "validation.h"

namespace shardwise::planner {
namespace {

/// How much larger than an even share the pieces may be beside which others are empty.
constexpr double MAX_IMBALANCE = 1.5;
/// The same, where every device can have a sample, so that an even split is at hand.
constexpr double MAX_NEEDLESS_IMBALANCE = 1.1;

// Past these two, which takes three kinds of link, the tables of one mesh would take minutes.
constexpr int MAX_UNTIED_SEQUENCE_AXES = 2;
constexpr int MAX_AXES_FOR_MIXED_CUTS = 4;

/// A batch may be as uneven as it likes, so that data parallelism is always a candidate.
bool leaves_many_idle(MeshLayout const& layout, std::int64_t batch) {
  if (is_even(layout)) {
    return false;
  }
  ParallelTensorShape const shape = get_parallel_shape(layout).value();
  if (!has_empty_piece(shape)) {
    return false;
  }
  double imbalance = 1;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    std::int64_t const size = shape.dims[dim].size;
    std::int64_t const degree = shape.dims[dim].degree;
    if (degree > 1 && size <= degree / layout.mesh[get_cut_order(layout.placements, dim).back()]) {
      return true;  // The last axis finds nothing left to divide.
    }
    if (size != batch) {
      imbalance *= static_cast<double>(get_piece_size(size, get_cut(shape, dim), 0)) *
                   static_cast<double>(degree) / static_cast<double>(size);
    }
  }
  return imbalance > (batch < get_device_count(layout.mesh) ? MAX_IMBALANCE : MAX_NEEDLESS_IMBALANCE);
}

/// An earlier axis that cuts between blocks leaves fewer of them to a later one.
bool is_share_of(Blocks const& share, Blocks const& blocks) {
  return share == blocks || (share.are_equal() && blocks.are_equal() && blocks.count % share.count == 0);
}

bool has_unwanted_blocks(std::vector<BlockChoice> const& choices, Signature const& signature,
                         OperatorLayout const& layout, MeshLayout const& operand) {
  for (int axis = 0; axis < operand.mesh.size(); ++axis) {
    Blocks const& blocks = operand.placements[axis].blocks;
    int const factor = layout.grid_axes[axis];
    bool const balances_work = signature.band && signature.band->rows == factor;
    if (blocks.count > 1 && !balances_work &&
        std::none_of(choices.begin(), choices.end(), [&](BlockChoice const& wanted) {
          return wanted.factor == factor && is_share_of(blocks, wanted.blocks);
        })) {
      return true;
    }
  }
  return false;
}

/// Whether an axis overtakes another, or only some of those that cut causal queries cut them in blocks.
bool has_mixed_cuts(Signature const& signature, OperatorLayout const& layout, MeshLayout const& operand) {
  std::optional<bool> queries_have_blocks;
  for (int axis = 0; axis < operand.mesh.size(); ++axis) {
    Placement const& placement = operand.placements[axis];
    bool const has_blocks = placement.blocks.count > 1;
    bool const cuts_queries = signature.band && signature.band->rows == layout.grid_axes[axis];
    if (placement.overtakes > 0 ||
        (cuts_queries && std::exchange(queries_have_blocks, has_blocks).value_or(has_blocks) != has_blocks)) {
      return true;
    }
  }
  return false;
}

/// Where the batch is merged with the sequence, blocks tell the two apart. A `DATA` axis cuts the one, and
/// the axes of any other role cut the same one. Every mixture would make the search's tables many times
/// larger.
bool mixes_batch_and_sequence(NodeKind const& kind, Family const& family, OperatorLayout const& layout,
                              MeshLayout const& operand) {
  auto const has_blocks = [&](int axis) { return operand.placements[axis].blocks.count > 1; };
  for (int axis = 0; axis < operand.mesh.size(); ++axis) {
    AxisRole const role = family.roles[axis];
    if (role == AxisRole::FREE || !kind.batch_factors.contains(layout.grid_axes[axis])) {
      continue;
    }
    bool const continues =
        axis > 0 && family.roles[axis - 1] == role && layout.grid_axes[axis - 1] == layout.grid_axes[axis];
    if (role == AxisRole::DATA ? has_blocks(axis) && !kind.has_batch_in_blocks
                               : continues && has_blocks(axis) != has_blocks(axis - 1)) {
      return true;
    }
  }
  return false;
}

/// Whether a DTensor parameter can have the layout.
bool can_be_stored(MeshLayout const& layout, bool as_boxes) {
  auto const any_axis = [&](auto const& test) {
    return std::any_of(layout.placements.begin(), layout.placements.end(), test);
  };
  if (any_axis([](Placement const& placement) { return placement.blocks.count > 1; })) {
    return !as_boxes && to_dtensor_placements(layout).has_value();
  }
  return !any_axis([](Placement const& placement) { return placement.overtakes > 0; }) || is_even(layout);
}

/// What a node may give up, in this order, if it has no layout otherwise.
enum class Licence : std::uint8_t { NONE, IDLE_DEVICES, WHOLE_WEIGHTS, OTHER_FACTORS };

/// Which axis of a node's task grid a mesh axis may split.
class RoleRules {
 public:
  RoleRules(NodeKind const& kind, Signature const& signature, Family const& family, Licence licence)
      : kind_(kind),
        family_(family),
        licence_(licence),
        first_sum_(signature.factors.size()),
        copy_(first_sum_ + signature.linear_sets.size()) {}

  /// About the last of them.
  bool operator()(MeshAxes const& grid_axes) const {
    int const axis = grid_axes.size() - 1;
    int const chosen = grid_axes.back();
    AxisRole const role = family_.roles[axis];
    if (family_.mesh[axis].size == 1) {
      return true;
    }
    if (is_weight_side() && chosen >= first_sum_ && chosen != copy_) {
      return false;
    }
    std::optional<int> const before = find_choice_before(grid_axes);
    if (role == AxisRole::FREE) {
      return true;
    }
    if (role == AxisRole::TIED || (role == AxisRole::TENSOR && before)) {
      return chosen == before || (licence_ >= Licence::WHOLE_WEIGHTS && chosen == copy_);
    }
    if (role == AxisRole::TENSOR) {
      return kind_.matrix_factors.empty() || kind_.matrix_factors.contains(chosen) ||
             licence_ >= Licence::WHOLE_WEIGHTS;
    }
    if (is_weight_side()) {
      // Copies along the slower axes, and one dimension split along the rest.
      return !before || before == copy_ || chosen == before;
    }
    if (licence_ == Licence::OTHER_FACTORS) {
      return !before || chosen == before || chosen == copy_;
    }
    if (role == AxisRole::SEQUENCE && before && chosen != before &&
        std::count(family_.roles.begin(), family_.roles.end(), role) > MAX_UNTIED_SEQUENCE_AXES) {
      return false;
    }
    IndexSet const factors = role == AxisRole::SEQUENCE ? kind_.sequence_factors
                             : has_samples_left(axis)   ? kind_.batch_factors
                                                        : IndexSet{};
    return factors.empty() ? chosen >= first_sum_ : factors.contains(chosen);
  }

 private:
  bool is_weight_side() const { return kind_.workload.outputs[0].is_weight; }

  /// That of the nearest earlier axis with which this one works together.
  std::optional<int> find_choice_before(MeshAxes const& grid_axes) const {
    AxisRole const role = family_.roles[grid_axes.size() - 1];
    for (int axis = grid_axes.size() - 2; axis >= 0; --axis) {
      AxisRole const other = family_.roles[axis];
      if (family_.mesh[axis].size > 1 &&
          (role == AxisRole::TIED || role == other ||
           (is_weight_side() && holds_replicas(role) && holds_replicas(other)))) {
        return grid_axes[axis];
      }
    }
    return std::nullopt;
  }

  /// Once each device has a sample at most, the remaining axes hold copies, which cost what idle devices
  /// would.
  bool has_samples_left(int axis) const {
    std::int64_t samples = kind_.batch;
    for (int earlier = 0; earlier < axis; ++earlier) {
      samples = ceil_div(samples, family_.roles[earlier] == AxisRole::DATA ? family_.mesh[earlier].size : 1);
    }
    return samples > 1;
  }

  NodeKind const& kind_;
  Family const& family_;
  Licence licence_;
  int first_sum_;
  int copy_;
};

}  // namespace

bool is_even(MeshLayout const& layout) {
  TensorShape left = layout.tensor;
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    if (Placement const& placement = layout.placements[axis]; placement.kind == PlacementKind::SHARD) {
      if (placement.blocks.count > 1 || left.dims[placement.dim] % layout.mesh[axis] != 0) {
        return false;
      }
      left.dims[placement.dim] /= layout.mesh[axis];
    }
  }
  return true;
}

bool is_matrix(TensorShape const& shape) {
  return std::count_if(shape.dims.begin(), shape.dims.end(), [](std::int64_t size) { return size > 1; }) > 1;
}

Result<std::vector<OperatorLayout>> list_candidates(NodeKind const& kind, Signature const& signature,
                                                    Family const& family) {
  Mesh const mesh = get_mesh({family.mesh});
  if (kind.pin && family.obeys_pins) {
    std::array const stored{MeshLayout{kind.workload.operands[0], mesh, *kind.pin}};
    SHARDWISE_ASSIGN(OperatorLayout pinned, find_layout(signature, stored, Allowances::all()));
    return std::vector{std::move(pinned)};
  }
  std::vector<BlockChoice> wanted = kind.blocks;
  if (family.roles.contains(AxisRole::SEQUENCE)) {
    wanted.insert(wanted.end(), kind.sequence_blocks.begin(), kind.sequence_blocks.end());
  }
  // A split or a reshape offers its own blocks unasked.
  std::vector<BlockChoice> asked = wanted;
  std::erase_if(asked, [&](BlockChoice const& choice) {
    return !passes_cuts_on(signature.factors[choice.factor].kind);
  });
  std::vector<OperatorLayout> layouts;
  for (Licence const licence :
       {Licence::NONE, Licence::IDLE_DEVICES, Licence::WHOLE_WEIGHTS, Licence::OTHER_FACTORS}) {
    RoleRules const rules{kind, signature, family, licence};
    Result<std::vector<OperatorLayout>> listed =
        get_filtered_layouts(signature, mesh, Allowances::all(), asked, rules);
    // On a mesh of many axes, some cuts have more levels than a shape can hold. Plain ones never do.
    if (!listed && listed.error().code == ErrorCode::TOO_LARGE) {
      listed = get_filtered_layouts(signature, mesh, Allowances{true, true, false}, {}, rules);
    }
    SHARDWISE_ASSIGN(layouts, std::move(listed));
    std::erase_if(layouts, [&](OperatorLayout const& layout) {
      auto const is_poor = [&](MeshLayout const& operand) {
        return has_unwanted_blocks(wanted, signature, layout, operand) ||
               (mesh.size() > MAX_AXES_FOR_MIXED_CUTS && has_mixed_cuts(signature, layout, operand)) ||
               (licence == Licence::NONE && mixes_batch_and_sequence(kind, family, layout, operand)) ||
               (licence != Licence::IDLE_DEVICES && leaves_many_idle(operand, kind.batch));
      };
      return !suits_role(kind.workload.role, layout) ||
             (is_weight(kind.workload.role) && !can_be_stored(layout.outputs[0], kind.stores_boxes)) ||
             std::any_of(layout.inputs.begin(), layout.inputs.end(), is_poor) ||
             std::any_of(layout.outputs.begin(), layout.outputs.end(), is_poor);
    });
    if (!layouts.empty()) {
      break;
    }
  }
  return layouts;
}

}  // namespace shardwise::planner

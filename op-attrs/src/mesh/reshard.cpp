#include <shardwise/op-attrs/reshard.h>

namespace shardwise {
namespace {

/// Keeps the sum of any plan's bytes within 63 bits.
constexpr std::int64_t MAX_RESHARD_BYTES = std::int64_t{1} << 56;

/// A layout that a plan may pass through, and the best way to it found so far.
struct State {
  Placements placements;
  ParallelTensorShape shape;
  std::int64_t piece_bytes = 0;
  /// For each sharding axis, how many axes cut its dimension before it, and whether none does after it.
  std::array<int, MAX_MESH_AXES> level{};
  std::array<bool, MAX_MESH_AXES> cuts_last{};

  double seconds = std::numeric_limits<double>::infinity();
  int steps = 0;
  State const* previous = nullptr;
  bool is_settled = false;

  auto cost() const { return std::pair{seconds, steps}; }
};

/// Dijkstra's search over the few layouts that lie between two.
class ReshardSearch {
 public:
  ReshardSearch(MeshLayout const& from, MeshLayout const& to, std::span<Link const> links)
      : from_(from), to_(to), links_(links) {
    MeshLayout layout{from.tensor, from.mesh};
    states_.reserve(16);
    add_states(layout);
  }

  ReshardPlan run() {
    State* current = find(from_.placements);
    State const* const goal = find(to_.placements);
    current->seconds = 0;
    // Gathering to copies and cutting again always works, so the goal is reached.
    while (current != goal) {
      current->is_settled = true;
      State* nearest = nullptr;
      for (State& next : states_) {
        if (!next.is_settled) {
          relax(*current, next);
          nearest = nearest == nullptr || next.cost() < nearest->cost() ? &next : nearest;
        }
      }
      current = nearest;
    }
    ReshardPlan plan{.steps = std::vector<ReshardStep>(static_cast<std::size_t>(goal->steps)),
                     .seconds = goal->seconds};
    for (State const* state = goal; state->previous != nullptr; state = state->previous) {
      plan.steps[state->steps - 1] = *find_step(*state->previous, *state);
      plan.bytes += plan.steps[state->steps - 1].bytes;
    }
    return plan;
  }

 private:
  void add_states(MeshLayout& layout) {
    int const axis = layout.placements.size();
    if (axis == layout.mesh.size()) {
      add_state(layout);
      return;
    }
    InlineVector<Placement, 3> roles;
    for (Placement role : {from_.placements[axis], to_.placements[axis], Placement::copy()}) {
      role.overtakes = 0;
      if (!roles.contains(role)) {
        roles.push_back(role);
      }
    }
    for (Placement role : roles) {
      int const earlier =
          role.kind == PlacementKind::SHARD ? get_cut_order(layout.placements, role.dim).size() : 0;
      for (; role.overtakes <= earlier; ++role.overtakes) {
        layout.placements.push_back(role);
        add_states(layout);
        layout.placements.pop_back();
      }
    }
  }

  void add_state(MeshLayout const& layout) {
    Result<ParallelTensorShape> const shape = get_parallel_shape(layout);
    if (!shape) {
      return;
    }
    State& state = states_.emplace_back(
        State{layout.placements, *shape, get_num_elements(get_piece_shape(*shape)) * size_of(shape->dtype)});
    for (Placement const& placement : layout.placements) {
      if (placement.kind == PlacementKind::SHARD) {
        MeshAxes const order = get_cut_order(layout.placements, placement.dim);
        for (int level = 0; level < order.size(); ++level) {
          state.level[order[level]] = level;
        }
        state.cuts_last[order.back()] = true;
      }
    }
  }

  State* find(Placements const& placements) {
    return &*std::find_if(states_.begin(), states_.end(),
                          [&](State const& state) { return state.placements == placements; });
  }

  void relax(State const& from, State& to) const {
    if (std::optional<ReshardStep> const step = find_step(from, to);
        step && std::pair{from.seconds + step->seconds, from.steps + 1} < to.cost()) {
      to.seconds = from.seconds + step->seconds;
      to.steps = from.steps + 1;
      to.previous = &from;
    }
  }

  std::optional<ReshardStep> find_step(State const& from, State const& to) const {
    MeshAxes changed;
    for (int axis = 0; axis < from_.mesh.size(); ++axis) {
      if (from.placements[axis].kind != to.placements[axis].kind ||
          from.placements[axis].dim != to.placements[axis].dim || from.level[axis] != to.level[axis]) {
        changed.push_back(axis);
      }
    }
    if (changed.size() == 1) {
      return find_collective(from, to, changed[0]);
    }
    if (from.shape != to.shape) {
      return std::nullopt;
    }
    // Shards, terms and copies are numbered across all their axes, so an axis can keep its role and still
    // have pieces move along it.
    ReshardStep step{Collective::PERMUTE, {}, to.placements, from.piece_bytes};
    for (int axis = 0; axis < from_.mesh.size(); ++axis) {
      bool const is_renumbered =
          from_.mesh[axis] > 1 && get_place_value(from, axis) != get_place_value(to, axis);
      if (changed.contains(axis) || is_renumbered) {
        step.axes.push_back(axis);
        step.seconds = std::max(step.seconds, get_seconds(axis, 1, step.bytes));
      }
    }
    return step;
  }

  /// By how much one step along `axis` raises the number of a device's shard, term or copy.
  std::int64_t get_place_value(State const& state, int axis) const {
    Placement const own = state.placements[axis];
    std::int64_t value = 1;
    for (int other = 0; other < from_.mesh.size(); ++other) {
      bool const is_later =
          own.kind == PlacementKind::SHARD ? state.level[other] > state.level[axis] : other > axis;
      if (is_later && state.placements[other].kind == own.kind && state.placements[other].dim == own.dim) {
        value *= from_.mesh[other];
      }
    }
    return value;
  }

  /// An axis can join or split pieces only if no other cuts them further.
  std::optional<ReshardStep> find_collective(State const& from, State const& to, int axis) const {
    using enum PlacementKind;
    using enum Collective;
    PlacementKind const before = from.placements[axis].kind;
    PlacementKind const after = to.placements[axis].kind;
    if ((before == SHARD && !from.cuts_last[axis]) || (after == SHARD && !to.cuts_last[axis])) {
      return std::nullopt;
    }
    std::int64_t const others = from_.mesh[axis] - 1;
    auto const step = [&](Collective collective, std::int64_t rounds, std::int64_t bytes_per_round) {
      std::int64_t const bytes = rounds * bytes_per_round;
      return ReshardStep{collective, {axis}, to.placements, bytes, get_seconds(axis, rounds, bytes)};
    };
    std::int64_t const share = ceil_div(from.piece_bytes, from_.mesh[axis]);
    switch (before) {
      case COPY:
        return step(after == SHARD ? SLICE : MAKE_PARTIAL, 0, 0);
      case SUM:
        return after == SHARD ? step(REDUCE_SCATTER, others, to.piece_bytes)
                              : step(ALL_REDUCE, 2 * others, share);
      case SHARD:
        return after == SUM    ? step(ZERO_FILL, 0, 0)
               : after == COPY ? step(ALL_GATHER, others, from.piece_bytes)
                               : step(ALL_TO_ALL, others, share);
    }
    return std::nullopt;
  }

  double get_seconds(int axis, std::int64_t rounds, std::int64_t bytes) const {
    Link const link = links_.empty() ? Link{} : links_[axis];
    return static_cast<double>(rounds) * link.latency_seconds +
           static_cast<double>(bytes) / link.bytes_per_second;
  }

  MeshLayout from_;
  MeshLayout to_;
  std::span<Link const> links_;
  std::vector<State> states_;
};

Status check_links(std::span<Link const> links, Mesh const& mesh) {
  if (!links.empty() && static_cast<int>(links.size()) != mesh.size()) {
    return refuse(Problem::LAYOUT_AXIS_COUNT, "links", links.size(), mesh.size());
  }
  for (Link const& link : links) {
    // Within these bounds no plan's time overflows.
    if (!(link.bytes_per_second >= 1)) {
      return refuse(Problem::ATTRIBUTE_TOO_SMALL, "bytes_per_second", 0, 1);
    }
    if (!(link.latency_seconds >= 0 && link.latency_seconds < 1e100)) {
      return refuse(Problem::ATTRIBUTE_NOT_FINITE, "a latency of 0 or more");
    }
  }
  return {};
}

}  // namespace

Result<ReshardPlan> get_reshard_plan(MeshLayout const& from, MeshLayout const& to,
                                     std::span<Link const> links) {
  SHARDWISE_TRY(get_parallel_shape(from));
  SHARDWISE_TRY(get_parallel_shape(to));
  if (from.tensor != to.tensor || from.mesh != to.mesh) {
    return refuse(Problem::LAYOUTS_UNRELATED, from.mesh != to.mesh ? Label{"meshes"} : Label{"tensors"});
  }
  SHARDWISE_TRY(check_links(links, from.mesh));
  if (from.placements == to.placements) {
    return ReshardPlan{};
  }
  if (get_num_elements(from.tensor) > MAX_RESHARD_BYTES / size_of(from.tensor.dtype)) {
    return refuse(Problem::OVER_LIMIT, "the size in bytes", MAX_RESHARD_BYTES);
  }
  return ReshardSearch{without_unit_axes(from), without_unit_axes(to), links}.run();
}

}  // namespace shardwise

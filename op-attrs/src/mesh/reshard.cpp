#include <shardwise/op-attrs/reshard.h>

#include <map>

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

/// The roles that each mesh axis may take.
using Roles = InlineVector<InlineVector<Placement, MAX_RANK + 2>, MAX_MESH_AXES>;

Roles get_roles_between(Placements const& from, Placements const& to) {
  Roles all;
  for (int axis = 0; axis < from.size(); ++axis) {
    auto& roles = all.emplace_back();
    for (Placement role : {from[axis], to[axis], Placement::copy()}) {
      role.overtakes = 0;
      if (!roles.contains(role)) {
        roles.push_back(role);
      }
    }
  }
  return all;
}

/// Dijkstra's search over the layouts in which each axis has one of its roles.
class ReshardSearch {
 public:
  ReshardSearch(TensorShape const& tensor, Mesh const& mesh, Roles const& roles, std::span<Link const> links)
      : mesh_(mesh), links_(links) {
    MeshLayout layout{tensor, mesh};
    states_.reserve(16);
    add_states(layout, roles);
  }

  std::vector<State> const& states() const { return states_; }

  ReshardPlan run(Placements const& from, Placements const& to) {
    State* current = find(from);
    State const* const goal = find(to);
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

  std::optional<ReshardStep> find_step(State const& from, State const& to) const {
    MeshAxes changed;
    for (int axis = 0; axis < mesh_.size(); ++axis) {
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
    for (int axis = 0; axis < mesh_.size(); ++axis) {
      bool const is_renumbered = mesh_[axis] > 1 && get_place_value(from, axis) != get_place_value(to, axis);
      if (changed.contains(axis) || is_renumbered) {
        step.axes.push_back(axis);
        step.seconds = std::max(step.seconds, get_seconds(axis, 1, step.bytes));
      }
    }
    return step;
  }

 private:
  void add_states(MeshLayout& layout, Roles const& roles) {
    int const axis = layout.placements.size();
    if (axis == layout.mesh.size()) {
      add_state(layout);
      return;
    }
    for (Placement role : roles[axis]) {
      int const earlier =
          role.kind == PlacementKind::SHARD ? get_cut_order(layout.placements, role.dim).size() : 0;
      for (; role.overtakes <= earlier; ++role.overtakes) {
        layout.placements.push_back(role);
        add_states(layout, roles);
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

  /// By how much one step along `axis` raises the number of a device's shard, term or copy.
  std::int64_t get_place_value(State const& state, int axis) const {
    Placement const own = state.placements[axis];
    std::int64_t value = 1;
    for (int other = 0; other < mesh_.size(); ++other) {
      bool const is_later =
          own.kind == PlacementKind::SHARD ? state.level[other] > state.level[axis] : other > axis;
      if (is_later && state.placements[other].kind == own.kind && state.placements[other].dim == own.dim) {
        value *= mesh_[other];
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
    std::int64_t const others = mesh_[axis] - 1;
    auto const step = [&](Collective collective, std::int64_t rounds, std::int64_t bytes_per_round) {
      std::int64_t const bytes = rounds * bytes_per_round;
      return ReshardStep{collective, {axis}, to.placements, bytes, get_seconds(axis, rounds, bytes)};
    };
    std::int64_t const share = ceil_div(from.piece_bytes, mesh_[axis]);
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

  Mesh mesh_;
  std::span<Link const> links_;
  std::vector<State> states_;
};

Status check_links(std::span<Link const> links, Mesh const& mesh) {
  if (!links.empty() && static_cast<int>(links.size()) != mesh.size()) {
    return refuse(Problem::LAYOUT_AXIS_COUNT, "links", links.size(), mesh.size());
  }
  for (Link const& link : links) {
    // Within these bounds no plan's time overflows.
    if (!(link.bytes_per_second >= 1 && link.latency_seconds >= 0 && link.latency_seconds < 1e100)) {
      return refuse(Problem::UNUSABLE_LINK, {}, &link - links.data());
    }
  }
  return {};
}

Status check_size(TensorShape const& tensor) {
  if (get_num_elements(tensor) > MAX_RESHARD_BYTES / size_of(tensor.dtype)) {
    return refuse(Problem::OVER_LIMIT, "the size in bytes", MAX_RESHARD_BYTES);
  }
  return {};
}

Roles get_all_roles(int rank, Mesh const& mesh) {
  Roles all;
  for (std::int64_t const size : mesh) {
    auto& roles = all.emplace_back().append({Placement::copy()});
    for (int dim = -1; size > 1 && dim < rank; ++dim) {
      roles.push_back(dim < 0 ? Placement::sum() : Placement::shard(dim));
    }
  }
  return all;
}

/// A bit for each axis and its role.
std::uint64_t get_role_bits(Placements const& placements) {
  std::uint64_t bits = 0;
  for (Placement const& placement : placements) {
    bits = bits << (MAX_RANK + 2U) |
           1U << static_cast<unsigned>(static_cast<int>(placement.kind) + placement.dim);
  }
  return bits;
}

}  // namespace

/// Every layout of a tensor, and the steps that leave each.
class ReshardTable::Paths {
 public:
  Paths(TensorShape const& tensor, Mesh const& mesh, std::span<Link const> links)
      : tensor_(tensor),
        mesh_(mesh),
        links_(links.begin(), links.end()),
        layouts_(tensor, mesh, get_all_roles(tensor.rank(), mesh), links_) {
    for (State const& state : layouts_.states()) {
      numbers_.emplace(state.placements, static_cast<int>(nodes_.size()));
      nodes_.push_back({get_role_bits(state.placements)});
    }
  }

  Result<int> find(Placements const& placements) const {
    if (auto const found = numbers_.find(placements); found != numbers_.end()) {
      return found->second;
    }
    MeshLayout const layout{tensor_, mesh_, placements};
    SHARDWISE_TRY(get_parallel_shape(layout));
    return numbers_.at(without_unit_axes(layout).placements);
  }

  std::int64_t get_piece_bytes(int layout) const { return layouts_.states()[layout].piece_bytes; }

  double get_seconds(int from, int to) {
    std::vector<double>& answers = nodes_[from].answers;
    answers.resize(nodes_.size(), UNKNOWN);
    return answers[to] = answers[to] == UNKNOWN ? search(from, to) : answers[to];
  }

 private:
  static constexpr double UNKNOWN = std::numeric_limits<double>::infinity();

  struct Step {
    std::uint64_t role_bits;  ///< Of the layout that it leads to.
    int to;
    double seconds;
  };

  struct Node {
    std::uint64_t role_bits;
    std::vector<Step> steps{};
    std::vector<double> answers{};
    double seconds = UNKNOWN;  ///< During a search.
  };

  std::vector<Step> const& get_steps(int from) {
    std::vector<Step>& steps = nodes_[from].steps;
    for (int to = steps.empty() ? 0 : static_cast<int>(nodes_.size()); to < std::ssize(nodes_); ++to) {
      if (std::optional<ReshardStep> const step =
              layouts_.find_step(layouts_.states()[from], layouts_.states()[to])) {
        steps.push_back({nodes_[to].role_bits, to, step->seconds});
      }
    }
    return steps;
  }

  /// Through the layouts that `get_reshard_plan` allows. The first layout is all copies.
  double search(int from, int to) {
    std::uint64_t const forbidden = ~(nodes_[from].role_bits | nodes_[to].role_bits | nodes_[0].role_bits);
    reached_.assign(1, from);
    nodes_[from].seconds = 0;
    for (std::size_t settled = 0; settled < reached_.size(); ++settled) {
      auto const next = reached_.begin() + static_cast<std::ptrdiff_t>(settled);
      std::iter_swap(next, std::min_element(next, reached_.end(), [&](int a, int b) {
                       return nodes_[a].seconds < nodes_[b].seconds;
                     }));
      double const so_far = nodes_[*next].seconds;
      if (so_far >= nodes_[to].seconds) {
        break;
      }
      for (Step const& step : get_steps(*next)) {
        if ((step.role_bits & forbidden) == 0) {
          double& seconds = nodes_[step.to].seconds;
          if (seconds == UNKNOWN) {
            reached_.push_back(step.to);
          }
          seconds = std::min(seconds, so_far + step.seconds);
        }
      }
    }
    double const seconds = nodes_[to].seconds;
    for (int const node : reached_) {
      nodes_[node].seconds = UNKNOWN;
    }
    return seconds;
  }

  TensorShape tensor_;
  Mesh mesh_;
  std::vector<Link> links_;
  ReshardSearch layouts_;
  std::map<Placements, int> numbers_;
  std::vector<Node> nodes_;
  std::vector<int> reached_;
};

Result<ReshardTable> ReshardTable::create(TensorShape const& tensor, Mesh const& mesh,
                                          std::span<Link const> links) {
  SHARDWISE_TRY(validate(tensor));
  SHARDWISE_TRY(validate(mesh));
  SHARDWISE_TRY(check_links(links, mesh));
  SHARDWISE_TRY(check_size(tensor));
  return ReshardTable{std::make_unique<Paths>(tensor, mesh, links)};
}

ReshardTable::ReshardTable(std::unique_ptr<Paths> paths) : paths_(std::move(paths)) {}
ReshardTable::ReshardTable(ReshardTable&&) noexcept = default;
ReshardTable& ReshardTable::operator=(ReshardTable&&) noexcept = default;
ReshardTable::~ReshardTable() = default;

Result<int> ReshardTable::find(Placements const& placements) const {
  return paths_->find(placements);
}

double ReshardTable::get_seconds(int from, int to) {
  return paths_->get_seconds(from, to);
}

std::int64_t ReshardTable::get_piece_bytes(int layout) const {
  return paths_->get_piece_bytes(layout);
}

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
  SHARDWISE_TRY(check_size(from.tensor));
  Placements const first = without_unit_axes(from).placements;
  Placements const last = without_unit_axes(to).placements;
  return ReshardSearch{from.tensor, from.mesh, get_roles_between(first, last), links}.run(first, last);
}

}  // namespace shardwise

#include <shardwise/op-attrs/reshard.h>

#include <map>

#include "mesh/path_search.h"
#include "mesh/reshard_graph.h"

namespace shardwise {
namespace {

AxisRoles get_all_roles(int rank, Mesh const& mesh) {
  AxisRoles all;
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
        graph_(tensor, mesh, get_all_roles(tensor.rank(), mesh), links),
        search_(graph_.size(), UNKNOWN) {
    for (ReshardGraph::Node const& node : graph_.nodes()) {
      numbers_.emplace(node.placements, static_cast<int>(rows_.size()));
      rows_.push_back({get_role_bits(node.placements)});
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

  std::int64_t get_piece_bytes(int layout) const { return graph_.nodes()[layout].piece_bytes; }

  double get_seconds(int from, int to) {
    std::vector<double>& answers = rows_[from].answers;
    answers.resize(rows_.size(), UNKNOWN);
    return answers[to] = answers[to] == UNKNOWN ? find_seconds(from, to) : answers[to];
  }

 private:
  static constexpr double UNKNOWN = std::numeric_limits<double>::infinity();

  struct Step {
    std::uint64_t role_bits;  ///< Of the layout that it leads to.
    int to;
    double seconds;
  };

  /// What is remembered of one layout.
  struct Row {
    std::uint64_t role_bits;
    std::vector<Step> steps{};
    std::vector<double> answers{};
  };

  std::vector<Step> const& get_steps(int from) {
    std::vector<Step>& steps = rows_[from].steps;
    for (int to = steps.empty() ? 0 : graph_.size(); to < graph_.size(); ++to) {
      if (std::optional<ReshardStep> const step =
              graph_.find_step(graph_.nodes()[from], graph_.nodes()[to])) {
        steps.push_back({rows_[to].role_bits, to, step->seconds});
      }
    }
    return steps;
  }

  /// Through the layouts that `get_reshard_plan` allows. The first layout is all copies.
  double find_seconds(int from, int to) {
    std::uint64_t const forbidden = ~(rows_[from].role_bits | rows_[to].role_bits | rows_[0].role_bits);
    search_.run(from, 0, to, [&](int layout, double so_far, auto const& reach) {
      for (Step const& step : get_steps(layout)) {
        if ((step.role_bits & forbidden) == 0) {
          reach(step.to, so_far + step.seconds);
        }
      }
    });
    return search_.cost(to);
  }

  TensorShape tensor_;
  Mesh mesh_;
  ReshardGraph graph_;
  PathSearch<double> search_;
  std::map<Placements, int> numbers_;
  std::vector<Row> rows_;
};

Result<ReshardTable> ReshardTable::create(TensorShape const& tensor, Mesh const& mesh,
                                          std::span<Link const> links) {
  SHARDWISE_TRY(validate(tensor));
  SHARDWISE_TRY(validate(mesh));
  SHARDWISE_TRY(ReshardGraph::check_links(links, mesh));
  SHARDWISE_TRY(ReshardGraph::check_size(tensor));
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

}  // namespace shardwise

#include <shardwise/op-attrs/reshard.h>

#include "mesh/reshard_search.h"

namespace shardwise {
namespace {

Status check_ends(MeshLayout const& from, MeshLayout const& to, std::span<Link const> links) {
  SHARDWISE_TRY(get_parallel_shape(from));
  SHARDWISE_TRY(get_parallel_shape(to));
  if (from.tensor != to.tensor || from.mesh != to.mesh) {
    return refuse(Problem::LAYOUTS_UNRELATED, from.mesh != to.mesh ? Label{"meshes"} : Label{"tensors"});
  }
  SHARDWISE_TRY(ReshardGraph::check_links(links, from.mesh));
  return from.placements == to.placements ? Status{} : ReshardGraph::check_size(from.tensor);
}

}  // namespace

Result<ReshardPlan> get_reshard_plan(MeshLayout const& from, MeshLayout const& to,
                                     std::span<Link const> links) {
  SHARDWISE_TRY(check_ends(from, to, links));
  if (from.placements == to.placements) {
    return ReshardPlan{};
  }
  ReshardSearch<true> search{from.tensor, from.mesh, links};
  SHARDWISE_ASSIGN(int const first, search.graph().add(simplify(from).placements));
  SHARDWISE_ASSIGN(int const last, search.graph().add(simplify(to).placements));
  return search.find_plan(first, last);
}

class ReshardTable::Paths {
 public:
  Paths(TensorShape const& tensor, Mesh const& mesh, std::span<Link const> links)
      : tensor_(tensor), mesh_(mesh), search_(tensor, mesh, links) {}

  Result<int> find(Placements const& placements) {
    if (auto const found = numbers_.find(placements); found != numbers_.end()) {
      return found->second;
    }
    MeshLayout const layout{tensor_, mesh_, placements};
    SHARDWISE_TRY(get_parallel_shape(layout));
    Placements const simplest = simplify(layout).placements;
    SHARDWISE_ASSIGN(int const node, search_.graph().add(simplest));
    int const number = numbers_.try_emplace(simplest, static_cast<int>(rows_.size())).first->second;
    if (number == std::ssize(rows_)) {
      rows_.push_back({node});
    }
    return numbers_[placements] = number;
  }

  std::int64_t get_piece_bytes(int layout) const { return search_.graph()[rows_[layout].node].piece_bytes; }

  double get_seconds(int from, int to) {
    std::vector<double>& answers = rows_[from].answers;
    if (static_cast<std::size_t>(to) >= answers.size()) {
      answers.resize(rows_.size(), UNKNOWN);
    }
    if (answers[to] == UNKNOWN) {
      answers[to] = search_.find_seconds(rows_[from].node, rows_[to].node);
    }
    return answers[to];
  }

 private:
  static constexpr double UNKNOWN = -1;

  /// A layout that `find` has met.
  struct Row {
    int node;
    std::vector<double> answers{};
  };

  TensorShape tensor_;
  Mesh mesh_;
  ReshardSearch<false> search_;
  std::unordered_map<Placements, int> numbers_;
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

Result<int> ReshardTable::find(Placements const& placements) {
  return paths_->find(placements);
}

double ReshardTable::get_seconds(int from, int to) {
  return paths_->get_seconds(from, to);
}

std::int64_t ReshardTable::get_piece_bytes(int layout) const {
  return paths_->get_piece_bytes(layout);
}

}  // namespace shardwise

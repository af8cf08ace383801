#include <unordered_map>

#include "mesh/reshard/search.h"
#include "mesh/reshard/symmetries.h"

namespace shardwise {

class ReshardTable::Paths {
 public:
  Paths(TensorShape const& tensor, Mesh const& mesh, std::span<Link const> links)
      : tensor_(tensor), mesh_(mesh), graph_(tensor, mesh, links), symmetries_(tensor, mesh, links) {}

  Result<int> find(Placements const& placements) {
    if (auto const found = numbers_.find(placements); found != numbers_.end()) {
      return found->second;
    }
    MeshLayout const layout{tensor_, mesh_, placements};
    SHARDWISE_TRY(get_parallel_shape(layout));
    Placements const simplest = simplify(layout).placements;
    SHARDWISE_ASSIGN(int const node, graph_.add(simplest));
    int const number = numbers_.try_emplace(simplest, static_cast<int>(rows_.size())).first->second;
    if (number == std::ssize(rows_)) {
      rows_.push_back({node});
      symmetries_.add(graph_[node]);
    }
    return numbers_[placements] = number;
  }

  std::int64_t get_piece_bytes(int layout) const { return graph_[rows_[layout].node].piece_bytes; }

  double get_seconds(int from, int to) {
    std::vector<double>& answers = rows_[from].answers;
    if (to >= std::ssize(answers)) {
      answers.resize(rows_.size(), UNKNOWN);
    }
    if (answers[to] == UNKNOWN) {
      double& shared = find_shared(from, to);
      if (shared == UNKNOWN) {
        shared = search_.find_seconds(rows_[from].node, rows_[to].node);
      }
      answers[to] = shared;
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

  /// The answer for all the pairs that are like this one.
  double& find_shared(int from, int to) {
    auto const [row, column] = symmetries_.get_key(from, to);
    if (row >= std::ssize(shared_)) {
      shared_.resize(symmetries_.count_keys());
    }
    if (column >= std::ssize(shared_[row])) {
      shared_[row].resize(symmetries_.count_keys(), UNKNOWN);
    }
    return shared_[row][column];
  }

  TensorShape tensor_;
  Mesh mesh_;
  ReshardGraph graph_;
  Symmetries symmetries_;
  ReshardSearch<false> search_{graph_};
  std::unordered_map<Placements, int> numbers_;
  std::vector<std::vector<double>> shared_;  ///< By key.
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

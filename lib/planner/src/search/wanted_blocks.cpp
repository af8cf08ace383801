#include "search/wanted_blocks.h"

#include <map>
#include <set>

#include "solver/partition.h"

namespace shardwise::planner {
namespace {

/// A weight that is reshaped into more parts than this holds heads or channels, and not packed layers.
constexpr std::int64_t MAX_PACKED_PARTS = 6;
/// Each one multiplies the layouts of every node along the dimension.
constexpr std::size_t MAX_BLOCKS_PER_DIM = 3;

/// One dimension of one of a node's operands.
struct OperandDim {
  int place = 0;  ///< Among the dimensions of all the graph's tensors.
  bool is_output = false;
  std::int64_t size = 1;
};

/// For each factor, the dimensions that it indexes. Constants are left out: each reader makes its own piece.
std::vector<std::vector<OperandDim>> list_dims(Graph const& graph, GraphNode const& node,
                                               Signature const& signature) {
  std::vector<std::vector<OperandDim>> dims(signature.factors.size());
  for (bool const is_output : {false, true}) {
    std::vector<TensorId> const& ids = is_output ? node.outputs : node.inputs;
    for (int index = 0; index < std::ssize(ids); ++index) {
      GraphTensor const& tensor = graph.tensors()[ids[index]];
      Axes const& axes = (is_output ? signature.output_at(index) : signature.input_at(index)).axes;
      for (int dim = 0; dim < axes.size() && tensor.producer != NO_NODE; ++dim) {
        if (axes[dim].factor != NO_FACTOR) {
          dims[axes[dim].factor].push_back({ids[index] * MAX_RANK + dim, is_output, tensor.shape.dims[dim]});
        }
      }
    }
  }
  return dims;
}

/// Gathers the graph's dimensions into sets, whose members are cut alike unless a transfer comes between.
class BlockFinder {
 public:
  BlockFinder(Graph const& graph, std::int64_t devices)
      : graph_(graph), devices_(devices), sets_(graph.tensors().size() * MAX_RANK) {}

  std::vector<std::vector<BlockChoice>> run() {
    visit_factors([&](int /*node*/, Signature const& signature, int factor, Dimensions const& dims) {
      for (std::size_t index = 1; index < dims.size() && passes_cuts_on(signature.factors[factor].kind);
           ++index) {
        sets_.join(dims[0].place, dims[index].place);
      }
    });
    for (GraphNode const& node : graph_.nodes()) {
      for (int dim = 0; dim < MAX_RANK && is_weight(node.role); ++dim) {
        sets_with_weights_.insert(sets_.find(node.outputs[0] * MAX_RANK + dim));
      }
    }
    visit_factors([&](int /*node*/, Signature const& signature, int factor, Dimensions const& dims) {
      FactorKind const kind = signature.factors[factor].kind;
      if (kind == FactorKind::PARTED && signature.repeats_output) {
        want_parts(signature, dims);
      } else if (kind == FactorKind::FLATTENED) {
        want_outer_dims(dims);
      }
    });

    std::vector<std::vector<BlockChoice>> choices(graph_.nodes().size());
    visit_factors([&](int node, Signature const& /*signature*/, int factor, Dimensions const& dims) {
      std::set<Blocks> all;
      for (OperandDim const& dim : dims) {
        if (auto const found = wanted_.find(sets_.find(dim.place)); found != wanted_.end()) {
          all.insert(found->second.begin(), found->second.end());
        }
      }
      for (Blocks const& blocks : all) {
        choices[node].push_back({factor, blocks});
      }
    });
    return choices;
  }

 private:
  using Dimensions = std::vector<OperandDim>;

  template <typename Visit>
  void visit_factors(Visit const& visit) const {
    for (int index = 0; index < std::ssize(graph_.nodes()); ++index) {
      GraphNode const& node = graph_.nodes()[index];
      Signature const signature = graph_.get_signature(node).value();
      std::vector<Dimensions> const dims = list_dims(graph_, node, signature);
      for (int factor = 0; factor < signature.factors.size(); ++factor) {
        visit(index, signature, factor, dims[factor]);
      }
    }
  }

  bool reaches_weight(OperandDim const& dim) { return sets_with_weights_.contains(sets_.find(dim.place)); }

  void want(OperandDim const& dim, Blocks const& blocks) {
    if (std::set<Blocks>& all = wanted_[sets_.find(dim.place)]; all.size() < MAX_BLOCKS_PER_DIM) {
      all.insert(blocks);
    }
  }

  /// A split of a packed layer's output.
  void want_parts(Signature const& signature, Dimensions const& dims) {
    if (Result<Blocks> const blocks = make_blocks(signature.parts);
        blocks && !dims[0].is_output && reaches_weight(dims[0])) {
      want(dims[0], *blocks);
    }
  }

  /// A reshape between one dimension and several. To cut an inner one is to cut the merged one in blocks.
  void want_outer_dims(Dimensions const& dims) {
    if (dims.size() < 3) {
      return;
    }
    bool const splits = dims[1].is_output;
    if (!splits && dims[dims.size() - 2].is_output) {
      return;
    }
    OperandDim const& merged = splits ? dims.front() : dims.back();
    std::int64_t const outer = dims[splits ? 1 : 0].size;
    // Without a weight it is a batch that was merged with a sequence, and has too few samples to go round.
    if (reaches_weight(merged) ? outer <= MAX_PACKED_PARTS
                               : outer % devices_ != 0 && outer <= MAX_FLATTENED_BLOCKS) {
      want(merged, {static_cast<int>(outer)});
    }
  }

  Graph const& graph_;
  std::int64_t devices_;
  Partition sets_;  ///< Of places.
  std::set<int> sets_with_weights_;
  std::map<int, std::set<Blocks>> wanted_;
};

}  // namespace

bool passes_cuts_on(FactorKind kind) {
  return kind == FactorKind::CARRIED || kind == FactorKind::SUMMED || kind == FactorKind::EXCHANGED;
}

std::vector<std::vector<BlockChoice>> find_wanted_blocks(Graph const& graph, std::int64_t devices) {
  return BlockFinder{graph, devices}.run();
}

}  // namespace shardwise::planner

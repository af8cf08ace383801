#include "search/folded_graph.h"

#include <numeric>
#include <unordered_map>

#include "search/wanted_blocks.h"
#include "step/stages.h"

namespace shardwise::planner {
namespace {

/// Operations for each element read, from which a node is a product and no elementwise function.
constexpr double HEAVY_OPERATIONS = 16;

/// Fills in which factors have the batch, the sequence and the weights.
void mark_factors(Graph const& graph, GraphNode const& node, Signature const& signature,
                  DimPlaces const& batch, DimPlaces const& sequence, NodeKind& kind) {
  auto const mark = [&](TensorId id, Axes const& axes) {
    if (batch[id]) {
      kind.batch_factors.insert(axes[batch[id]->dim].factor);
      kind.has_batch_in_blocks |= batch[id]->blocks > 1;
    }
    if (std::optional<DimPlace> const& place = sequence[id]; place && axes[place->dim].factor != NO_FACTOR) {
      kind.sequence_factors.insert(axes[place->dim].factor);
      if (place->blocks > 1 && place->blocks <= MAX_FLATTENED_BLOCKS) {
        kind.sequence_blocks.push_back({axes[place->dim].factor, {static_cast<int>(place->blocks)}});
      }
    }
  };
  for (int index = 0; index < std::ssize(node.inputs); ++index) {
    Axes const& axes = signature.input_at(index).axes;
    mark(node.inputs[index], axes);
    if (kind.workload.inputs[index].is_weight && is_matrix(graph.tensors()[node.inputs[index]].shape)) {
      kind.matrix_factors = kind.matrix_factors | get_factors(axes);
    }
  }
  for (int index = 0; index < std::ssize(node.outputs); ++index) {
    mark(node.outputs[index], signature.output_at(index).axes);
  }
  // Windows, and positions added to every sample, are not what makes a layer's weights split.
  kind.matrix_factors =
      kind.matrix_factors - kind.batch_factors - signature.find_factors(FactorKind::WINDOWED);
}

/// A layer with weights, or a product that gives less than it reads. So attention is, and its scores are not.
bool is_heavy(Graph const& graph, GraphNode const& node, Signature const& signature, NodeKind const& kind) {
  auto const count_elements = [&](std::vector<TensorId> const& ids) {
    double count = 0;
    for (TensorId const id : ids) {
      count += static_cast<double>(get_num_elements(graph.tensors()[id].shape));
    }
    return count;
  };
  double const read = count_elements(node.inputs);
  Result<std::vector<Parallelization>> const whole = get_valid_parallelizations(signature, 1, {});
  double const operations =
      whole && !whole->empty() ? get_operation_count(signature, whole->front().grid) : 0;
  return !kind.matrix_factors.empty() ||
         (count_elements(node.outputs) <= read && operations > HEAVY_OPERATIONS * read);
}

void add_kinds(FoldedGraph& folded, std::int64_t devices, Pins const& pins, SearchOptions const& options) {
  Graph const& graph = folded.graph;
  std::vector<Workload> workloads = get_workloads(graph, get_step_options(graph, get_base_schedule(options)));
  std::vector<std::vector<BlockChoice>> blocks = find_wanted_blocks(graph, devices);
  DimPlaces const batch = follow_input_dim(graph, BATCH_DIM);
  DimPlaces const sequence = follow_input_dim(graph, SEQUENCE_DIM);
  std::int64_t samples = 1;
  for (GraphNode const& node : graph.nodes()) {
    if (std::optional<DimPlace> const& place = batch[node.outputs[0]];
        place && node.role == NodeRole::INPUT) {
      samples = graph.tensors()[node.outputs[0]].shape.dims[place->dim];
    }
  }
  std::unordered_map<NodeKind, int> numbers;
  for (std::size_t index = 0; index < workloads.size(); ++index) {
    GraphNode const& node = graph.nodes()[index];
    Signature const signature = graph.get_signature(node).value();
    NodeKind kind{std::move(workloads[index]), std::move(blocks[index])};
    if (!kind.workload.outputs[0].is_weight) {
      kind.batch = samples;
      mark_factors(graph, node, signature, batch, sequence, kind);
    }
    if (auto const pin = pins.find(node.name); is_source(node.role) && pin != pins.end()) {
      kind.pin = pin->second;
    }
    kind.stores_boxes = options.stores_boxes;
    auto const [known, is_new] = numbers.try_emplace(std::move(kind), static_cast<int>(numbers.size()));
    if (is_new) {
      folded.kinds.push_back(known->first);
      IndexSet const differentiated = get_differentiated_inputs(known->first.workload, signature);
      folded.facts.push_back(
          {node.role == NodeRole::OPERATOR && signature.is_view,
           !differentiated.empty() && get_backward_reads(signature, differentiated).outputs,
           is_heavy(graph, node, signature, known->first)});
    }
    folded.kind_of.push_back(known->second);
  }
}

void add_groups(FoldedGraph& folded) {
  std::map<std::pair<TensorId, int>, std::size_t> numbers;
  for (int index = 0; index < folded.node_count(); ++index) {
    GraphNode const& node = folded.graph.nodes()[index];
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      TensorId const id = node.inputs[input];
      if (folded.get_producer(id) == NO_NODE) {
        continue;
      }
      OperandUse const use = folded.get_use({index, input});
      auto const [known, is_new] = numbers.try_emplace({id, get_reader_group(node, input)}, numbers.size());
      ReadGroup& group = is_new ? folded.groups.emplace_back(ReadGroup{id, {}, use.is_weight})
                                : folded.groups[known->second];
      group.reads.push_back({index, input});
      group.has_gradient |= use.has_gradient;
    }
  }
  std::vector<bool> has_gradient(folded.graph.tensors().size());
  for (auto group = folded.groups.rbegin(); group != folded.groups.rend(); ++group) {
    if (group->has_gradient) {
      group->joins_later_gradient = has_gradient[group->tensor];
      has_gradient[group->tensor] = true;
    }
  }
}

void add_memories(FoldedGraph& folded) {
  std::vector<GraphTensor> const& tensors = folded.graph.tensors();
  folded.memories.resize(tensors.size());
  folded.last_readers.resize(tensors.size());
  std::vector<TensorId> owners(tensors.size());
  std::iota(owners.begin(), owners.end(), 0);
  for (int index = 0; index < folded.node_count(); ++index) {
    GraphNode const& node = folded.graph.nodes()[index];
    for (TensorId const id : node.inputs) {
      folded.last_readers[owners[id]] = index;
    }
    bool const shares = folded.is_view(index) || node.role == NodeRole::OUTPUT;
    for (TensorId const id : node.outputs) {
      TensorId const owner = owners[id] = shares ? owners[node.inputs[0]] : id;
      folded.last_readers[owner] = index;
      if (!folded.gives_weight(index) && (!shares || folded.memories[node.inputs[0]]) &&
          get_num_elements(tensors[id].shape) <= get_num_elements(tensors[owner].shape)) {
        folded.memories[id] = owner;
      }
    }
  }
}

/// An operator is known by its place among its block's operators, and a weight by what first reads it.
void add_variables(FoldedGraph& folded) {
  using Place = std::array<int, 3>;
  constexpr int ALONE = -1;
  constexpr int BEFORE_READER = -2;
  std::vector<Place> places;
  places.reserve(folded.kind_of.size());
  for (int node = 0; node < folded.node_count(); ++node) {
    places.push_back({ALONE, node, 0});
  }
  for (RepeatedBlock const& block : folded.blocks) {
    for (int node = block.begin, offset = 0; node < block.end; ++node) {
      if (folded.computes(node)) {
        places[node] = {block.kind, offset++, 0};
      }
    }
  }
  std::map<std::pair<Place, int>, int> numbers;
  folded.variable_of.resize(places.size());
  for (int node = folded.node_count() - 1; node >= 0; --node) {
    auto const [known, is_new] =
        numbers.try_emplace({places[node], folded.kind_of[node]}, static_cast<int>(numbers.size()));
    int const variable = folded.variable_of[node] = known->second;
    folded.first_nodes.resize(numbers.size());
    folded.first_nodes[variable] = node;
    std::vector<TensorId> const& inputs = folded.graph.nodes()[node].inputs;
    for (int input = 0; input < std::ssize(inputs); ++input) {
      if (folded.get_use({node, input}).is_weight) {
        places[folded.get_producer(inputs[input])] = {BEFORE_READER, variable, input};
      }
    }
  }
}

}  // namespace

WeightOrigin FoldedGraph::find_origin(TensorId id) const {
  WeightOrigin origin{get_producer(id)};
  while (!is_weight(workload(origin.node).role)) {
    origin.is_cast |= !is_view(origin.node);
    origin.node = get_producer(graph.nodes()[origin.node].inputs[0]);
  }
  return origin;
}

Schedule get_base_schedule(SearchOptions const& options) {
  return {.optimizer = options.optimizer,
          .fused_elementwise = options.recipe.fused_elementwise,
          .overlap_tensor = options.recipe.overlap_tensor,
          .forward_only = options.forward_only,
          .loss = options.loss};
}

FoldedGraph fold_graph(MicroBatch micro_batch, std::vector<RepeatedBlock> blocks, std::int64_t devices,
                       Pins const& pins, SearchOptions const& options) {
  FoldedGraph folded{std::move(micro_batch.graph), micro_batch.count, std::move(blocks)};
  add_kinds(folded, devices, pins, options);
  add_groups(folded);
  add_memories(folded);
  add_variables(folded);
  folded.stages = get_stages(folded.graph, get_base_schedule(options));
  folded.stage_count = 1 + *std::max_element(folded.stages.begin(), folded.stages.end());
  return folded;
}

}  // namespace shardwise::planner

#include "search/search_space.h"

namespace shardwise::planner {
namespace {

/// `role` on every axis that has more than one device.
Placements place_on_all(Mesh const& mesh, Placement role) {
  return mesh.map([&](std::int64_t size) { return size > 1 ? role : Placement::copy(); });
}

/// The first label under which each input has the placements that are wanted of it.
std::optional<int> find_label(Menu const& menu, std::vector<std::optional<Placements>> const& wanted) {
  for (int label = 0; label < std::ssize(menu.inputs[0]); ++label) {
    if (std::equal(wanted.begin(), wanted.end(), menu.inputs.begin(),
                   [&](auto const& placements, auto const& by_label) {
                     return !placements || placements == by_label[label];
                   })) {
      return label;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Solution> find_data_parallel(Graph const& graph, Mesh const& mesh, SearchSpace const& space) {
  Placements const copied = place_on_all(mesh, Placement::copy());
  Placements const by_batch = place_on_all(mesh, Placement::shard(0));
  auto const get_first_size = [&](TensorId id) {
    return graph.tensors()[id].shape.rank() > 0 ? graph.tensors()[id].shape.dims[0] : 0;
  };
  std::int64_t batch = 0;
  // For each tensor that holds the batch, how it is split.
  std::vector<std::optional<Placements>> batched(graph.tensors().size());
  Labels labels;
  std::vector<bool> is_free;
  for (GraphNode const& node : graph.nodes()) {
    Menu const& menu = space.menu(static_cast<int>(labels.size()));
    std::vector<std::optional<Placements>> wanted;
    for (TensorId const id : node.inputs) {
      wanted.push_back(batched[id]);
    }
    if (node.role == NodeRole::INPUT) {
      batch = batch == 0 ? get_first_size(node.outputs[0]) : batch;
      wanted.push_back(batch > 0 && get_first_size(node.outputs[0]) == batch ? std::optional{by_batch}
                                                                             : std::nullopt);
    }
    bool const holds_batch =
        std::any_of(wanted.begin(), wanted.end(), [](auto const& one) { return one.has_value(); });
    std::optional<int> const label = holds_batch ? find_label(menu, wanted) : std::nullopt;
    if (holds_batch && !label && node.role == NodeRole::INPUT) {
      return std::nullopt;
    }

    // A node that mixes samples, as a batch norm in training does, takes whatever layout is cheapest.
    labels.push_back(label ? *label : find_label(menu, {menu.inputs.size(), copied}).value_or(0));
    is_free.push_back(!label && !is_weight(node.role));
    for (std::size_t index = 0; index < node.outputs.size() && holds_batch; ++index) {
      Placements const& made = menu.outputs[index][labels.back()];
      if (label && !made.contains(Placement::sum())) {
        batched[node.outputs[index]] = made;
      } else if (!label && get_first_size(node.outputs[index]) == batch) {
        batched[node.outputs[index]] = by_batch;
      }
    }
  }
  if (batch == 0) {
    return std::nullopt;
  }
  return descend(space.choices, evaluate(space.choices, std::move(labels)), is_free, UNREACHABLE);
}

}  // namespace shardwise::planner

#include "mesh/reshard/search.h"

namespace shardwise {

Result<ReshardPlan> get_reshard_plan(MeshLayout const& from, MeshLayout const& to,
                                     std::span<Link const> links) {
  SHARDWISE_TRY(get_parallel_shape(from));
  SHARDWISE_TRY(get_parallel_shape(to));
  if (from.tensor != to.tensor || from.mesh != to.mesh) {
    return refuse(Problem::LAYOUTS_UNRELATED, from.mesh != to.mesh ? Label{"meshes"} : Label{"tensors"});
  }
  SHARDWISE_TRY(ReshardGraph::check_links(links, from.mesh));
  if (from.placements == to.placements) {
    return ReshardPlan{};
  }
  SHARDWISE_TRY(ReshardGraph::check_size(from.tensor));
  ReshardGraph graph{from.tensor, from.mesh, links};
  SHARDWISE_ASSIGN(int const first, graph.add(simplify(from).placements));
  SHARDWISE_ASSIGN(int const last, graph.add(simplify(to).placements));
  return ReshardSearch<true>{graph}.find_plan(first, last);
}

}  // namespace shardwise

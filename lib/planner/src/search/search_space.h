#pragma once

#include <shardwise/planner/search.h>

#include "search/tied_axes.h"
#include "solver/choices.h"

namespace shardwise::planner {

/// The layouts of a workload. Each operand has its placements under each label.
struct Menu {
  std::vector<std::vector<Placements>> inputs;
  std::vector<std::vector<Placements>> outputs;
};

/// A variable for each node of a graph, whose labels are its candidate layouts on the searched cluster.
struct SearchSpace {
  Choices choices;
  std::vector<Menu> menus;
  std::vector<int> menu_of;  ///< Each node's.
  double entries = 0;        ///< The memory held, in units of `MAX_SEARCH_ENTRIES`.

  Menu const& menu(int node) const { return menus[menu_of[node]]; }
};

Planned<SearchSpace> make_search_space(Graph const& graph, TiedAxes const& axes,
                                       SearchOptions const& options);

Planned<void> check_entries(double entries);

/// The batch split over every axis and each weight copied, or nothing if the graph has no batch.
std::optional<Solution> find_data_parallel(Graph const& graph, Mesh const& mesh, SearchSpace const& space);

}  // namespace shardwise::planner

#pragma once

#include "planner/nodes.h"

// A plan's nodes in running order, with the repeats of a block shown once. Times are those of nodes with
// their weights and the transfers to them, as if nothing overlapped.

namespace shardwise::report::plans {

struct FoldedRow {
  int node;          ///< In the first repeat.
  std::string name;  ///< Its module, without the block's.
  StepTime time;     ///< Of all repeats.
};

/// Blocks that are planned alike, or some nodes outside of any block.
struct Section {
  int repeats = 0;     ///< 0 outside of blocks.
  std::string name{};  ///< Of the blocks, as in `layers.0-31`.
  bool is_recomputed = false;
  std::vector<FoldedRow> rows{};
  StepTime total{};
  StepTime others{};  ///< Of the blocks' nodes that have no row.
};

struct Folding {
  std::vector<Section> sections;
  StepTime others;  ///< Of the nodes outside of blocks that have no row.
};

/// Weights, and their casts and views, never have rows.
enum class Shown : std::uint8_t { LAYERS, OPERATORS };

Folding fold(AnnotatedPlan const& annotated, Shown shown);

/// `32 x layers.0-31, recomputed`
std::string describe_section(Section const& section, std::string_view times);

inline constexpr std::array LAYER_HEADINGS{"layer",   "operator",     "split", "weight stored as",
                                           "compute", "communication"};
using LayerCells = std::array<std::string, LAYER_HEADINGS.size()>;

LayerCells list_cells(AnnotatedPlan const& annotated, FoldedRow const& row);
/// For a row that adds up several nodes.
LayerCells list_cells(std::string name, StepTime const& time);

/// For each node, the transfers of activations to it that communicate.
std::vector<std::vector<Transfer const*>> list_arrivals(AnnotatedPlan const& annotated);

}  // namespace shardwise::report::plans

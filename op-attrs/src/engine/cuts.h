#pragma once

#include <shardwise/op-attrs/engine.h>

namespace shardwise {

// What is left of the rules once degrees agree: where the cuts fall. Plain cuts of factors that have one cut
// need none of this.

/// Gives a factor its cut in the grid, and checks that every input is cut accordingly.
bool bind_cut(Signature const& signature, ParallelShapes inputs, int factor, TaskGrid& grid,
              ShapeError& error);

/// Whether every operand can be cut as the grid says for this factor.
bool check_cut_spreads(Signature const& signature, TaskGrid const& grid, int factor, ShapeError& error);

/// Refuses an output with an empty piece, or in blocks.
bool check_outputs_are_plain(Signature const& signature, TaskGrid const& grid, ShapeError& error);

/// Gives an operand's dimensions the cuts of these factors.
void apply_cuts(Signature const& signature, TaskGrid const& grid, OperandRef ref, IndexSet factors,
                ParallelTensorShape& shape);

/// `spread_cut`, into an empty list.
bool spread_cut_into(Signature const& signature, OperandRef operand, int factor, Cut const& cut,
                     SpreadLevels& levels);

/// The levels that fall on one dimension.
Cut get_dim_cut(SpreadLevels const& levels, int dim);

}  // namespace shardwise

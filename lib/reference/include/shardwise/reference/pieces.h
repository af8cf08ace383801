#pragma once

#include <shardwise/op-attrs/operator_layouts.h>
#include <shardwise/op-attrs/reshard.h>
#include <shardwise/reference/evaluate.h>

// Running in pieces what would run on many devices. Data passes between pieces only as a plan says.

namespace shardwise::reference {

/// One task's or device's part of a tensor.
struct Held {
  Piece piece;
  Tensor tensor;

  auto operator<=>(Held const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("piece", &Held::piece), required("tensor", &Held::tensor)};
  }
};

/// A tensor as all tasks or devices hold it, in their order.
using Spread = std::vector<Held>;

/// The error is `failed` where running pieces showed a fault: a wrong rule, as opposed to a wrong query.
template <typename T>
using Checked = tl::expected<T, Error>;

/// Cuts `whole` into these pieces. Partial sums get random terms, so that no term can be dropped unnoticed.
Spread spread(Tensor const& whole, std::span<Piece const> pieces, Random& random);

/// As above, for each device of a valid layout.
Spread spread(Tensor const& whole, MeshLayout const& layout, Random& random);

/// Adds the terms and joins the slices. It is an error if a piece is missing or of the wrong shape, or if
/// copies differ.
Checked<Tensor> assemble(Spread const& pieces, TensorShape const& shape);

/// Makes the transfers and runs each task's local operator. `inputs` has a spread, by task, for each input.
Checked<std::vector<Spread>> run_tasks(std::span<Task<Operator> const> tasks,
                                       std::span<HaloTransfer const> transfers,
                                       std::span<Spread const> inputs, Evaluator const& evaluator = evaluate);

/// As `run_tasks`, with the spreads by device.
Checked<std::vector<Spread>> run_layout(Operator const& op, OperatorLayout const& layout,
                                        std::span<Spread const> inputs,
                                        Evaluator const& evaluator = evaluate);

/// Carries out each step among the devices that differ only along its axes.
Checked<Spread> run_reshard(ReshardPlan const& plan, MeshLayout const& from, Spread pieces);

}  // namespace shardwise::reference

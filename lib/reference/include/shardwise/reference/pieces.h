#pragma once

#include <shardwise/op-attrs/operator_layouts.h>
#include <shardwise/op-attrs/reshard.h>
#include <shardwise/reference/task_context.h>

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

/// All that the engine says about running one query.
struct Schedule {
  Signature signature{};
  std::vector<Task<Operator>> tasks{};
  std::vector<HaloTransfer> transfers{};
  Phases phases{};

  auto operator<=>(Schedule const&) const = default;
  static constexpr auto fields() {
    using A = Schedule;
    return std::tuple{required("signature", &A::signature), required("tasks", &A::tasks),
                      required("transfers", &A::transfers), required("phases", &A::phases)};
  }
};

Result<Schedule> get_schedule(Operator const& op, Inference const& inference);
Result<Schedule> get_schedule(Query const& query);

/// Cuts each input, weights included, into the tasks' pieces.
std::vector<Spread> spread_inputs(Schedule const& schedule, std::span<Tensor const> inputs, Random& random);

struct RunOptions {
  Evaluator evaluator = evaluate;
  /// If set, it runs every task in place of `evaluator`.
  TaskEvaluator task_evaluator{};
  /// Holds statistics in their own type, such as f32, instead of as doubles.
  bool rounds_statistics = false;
};

/// Takes each task through the forward phases. `inputs` has a spread, by task, for each input. It is an error
/// if a halo or a statistic has other bytes than stated.
Checked<std::vector<Spread>> run_tasks(Schedule const& schedule, std::span<Spread const> inputs,
                                       RunOptions const& options = {});

/// As `run_tasks`, with the spreads by device.
Checked<std::vector<Spread>> run_layout(Operator const& op, OperatorLayout const& layout,
                                        std::span<Spread const> inputs, RunOptions const& options = {});

/// Carries out each step among the devices that differ only along its axes.
Checked<Spread> run_reshard(ReshardPlan const& plan, MeshLayout const& from, Spread pieces);

}  // namespace shardwise::reference

#pragma once

#include <memory>

#include <shardwise/planner/plan.h>

namespace shardwise::planner {

/// Prices many strategies for one micro-batch's graph on one cluster, whether they fit or not. It remembers
/// each node's layouts and prices, and each move.
class Pricer {
 public:
  /// `graph` must outlive it, and the cluster be valid.
  Pricer(Graph const& graph, Cluster const& cluster);
  Pricer(Pricer&&) noexcept;
  ~Pricer();

  /// The graph runs `schedule.micro_batches` times. The result is the cost that `price_plan` gives.
  Planned<Cost> get_cost(Strategy const& strategy, Schedule const& schedule);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// As `price_plan`, for a valid problem whose micro-batch is at hand. The caller adds `Plan::whole_graph`.
Planned<Plan> price_micro_batch(MicroBatch part, Cluster const& cluster, Strategy const& strategy,
                                Schedule const& schedule);

/// The `does_not_fit` error, with what takes the memory and what would help. `subject` is what needs it.
tl::unexpected<Error> refuse_memory(std::string_view subject, DeviceMemory const& memory,
                                    Cluster const& cluster);

}  // namespace shardwise::planner

#pragma once

#include <shardwise/planner/step.h>

// What the cost model predicts for each moment of a step. Times are seconds from the step's start, on a clock
// that runs through the micro-batches between the first and the last only once, as they are all alike.

namespace shardwise {

/// A time for which the device, or some links, do one kind of thing.
struct TraceSpan {
  double begin = 0;
  double end = 0;
  double StepTime::*part = &StepTime::compute;
};

/// The transfers that run beside the device's work, on the links of one rate.
struct LinkTrace {
  double bytes_per_second = 0;  ///< As `get_links` gives it.
  std::vector<TraceSpan> spans{};
};

/// What the fullest device holds during one action, or during the optimiser's step.
struct MemorySample {
  double begin = 0;
  double end = 0;
  int node = NO_NODE;  ///< The latest that ran. The optimiser's step has none.
  DeviceMemory held{};
};

struct MicroBatchTrace {
  std::int64_t first = 0;
  std::int64_t count = 1;  ///< Of the micro-batches that it stands for.
  double begin = 0;
  double backward_begin = 0;
  double end = 0;
};

/// Every list is in the order of time.
struct StepTrace {
  std::vector<MicroBatchTrace> micro_batches{};  ///< At most three. The optimiser's step follows them.
  std::vector<TraceSpan> device{};               ///< Its work and its waits, without gaps.
  std::vector<LinkTrace> links{};
  std::vector<MemorySample> memory{};  ///< The first of the fullest is the plan's peak.
  double end = 0;
};

/// `step` is one that `get_step` gave.
StepTrace trace_step(Step const& step);

}  // namespace shardwise

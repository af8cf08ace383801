#pragma once

#include <utility>

#include <shardwise/planner/step.h>

namespace shardwise::planner {

/// The transfers that run beside the device's work. Those whose slowest links have one rate run one after
/// another, in a queue that counts their seconds.
class BackgroundQueues {
 public:
  /// Where a queue is when a transfer has arrived.
  struct Mark {
    std::size_t queue = 0;
    double seconds = 0;
  };

  struct Queue {
    double rate;
    double queued = 0;
    double done = 0;
  };

  std::vector<Queue> const& get() const { return queues_; }
  Mark add(double seconds, double rate);
  /// All but the queue of `busy_rate`, whose links something else has.
  void let_run(double seconds, double busy_rate = 0);
  bool has_reached(Mark mark) const { return mark.seconds == 0 || queues_[mark.queue].done >= mark.seconds; }
  /// Gives the seconds that it took.
  double wait_for(Mark mark);

 private:
  std::vector<Queue> queues_;
};

double DeviceMemory::*get_memory_part(SlotKind kind);
double StepTime::*get_time_part(Step const& step, Action const& action);

/// Is told what happens along a timeline. What is `held` includes scratch memory.
class TimelineObserver {
 public:
  /// It stands for `count` of them.
  virtual void begin_micro_batch(std::int64_t first, std::int64_t count) = 0;
  /// `seconds` has the action's wait, but not its exchanges.
  virtual void finish_action(Action const& action, double seconds, DeviceMemory const& held,
                             BackgroundQueues const& queues) = 0;
  virtual void finish_optimizer(DeviceMemory const& held) = 0;

 protected:
  ~TimelineObserver() = default;
};

/// The step's time and its peak of memory. It follows the first micro-batch, one in the middle and the last.
Cost follow_timeline(Step const& step, TimelineObserver* observer = nullptr);

}  // namespace shardwise::planner

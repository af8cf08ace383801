#include <shardwise/planner/trace.h>

#include <deque>

#include "cost/timeline.h"

namespace shardwise {
namespace planner {
namespace {

void extend_spans(std::vector<TraceSpan>& spans, TraceSpan const& span) {
  if (!spans.empty() && spans.back().part == span.part && spans.back().end == span.begin) {
    spans.back().end = span.end;
  } else if (span.end > span.begin) {
    spans.push_back(span);
  }
}

class TraceRecorder final : public TimelineObserver {
 public:
  explicit TraceRecorder(Step const& step) : step_(step) {}

  StepTrace record() {
    follow_timeline(step_, this);
    std::erase_if(trace_.links, [](LinkTrace const& link) { return link.spans.empty(); });
    return std::move(trace_);
  }

 private:
  /// The transfers in a queue that have not arrived, each with its stretch of the queue's own seconds.
  struct Backlog {
    std::deque<TraceSpan> transfers{};
    double queued = 0;
  };

  void begin_micro_batch(std::int64_t first, std::int64_t count) override {
    trace_.micro_batches.push_back({first, count, trace_.end, trace_.end, trace_.end});
  }

  void finish_action(Action const& action, double seconds, DeviceMemory const& held,
                     BackgroundQueues const& queues) override {
    double const begin = trace_.end;
    double StepTime::*const part = get_time_part(step_, action);
    for (std::size_t index = 0; index < queues.get().size(); ++index) {
      follow_queue(index, queues.get()[index], part);
    }
    spend(seconds, part);
    spend(action.exchange_seconds, &StepTime::exchanges);
    node_ = action.node == NO_NODE ? node_ : action.node;
    if (action.kind != ActionKind::FREE) {
      trace_.memory.push_back({begin, trace_.end, node_, held});
    }
    MicroBatchTrace& current = trace_.micro_batches.back();
    current.end = trace_.end;
    if (&action - step_.actions.data() < step_.backward_begin) {
      current.backward_begin = trace_.end;
    }
  }

  void finish_optimizer(DeviceMemory const& held) override {
    double const begin = trace_.end;
    spend(step_.optimizer_seconds, &StepTime::optimizer);
    trace_.memory.push_back({begin, trace_.end, NO_NODE, held});
  }

  void spend(double seconds, double StepTime::*part) {
    extend_spans(trace_.device, {trace_.end, trace_.end + seconds, part});
    trace_.end += seconds;
  }

  /// Records what a queue did during an action. Anything new in it is that action's, and so of its `part`.
  void follow_queue(std::size_t index, BackgroundQueues::Queue const& queue, double StepTime::*part) {
    if (index == backlogs_.size()) {
      backlogs_.emplace_back();
      trace_.links.push_back({queue.rate});
    }
    auto& [transfers, queued] = backlogs_[index];
    if (queue.queued > queued) {
      transfers.push_back({std::exchange(queued, queue.queued), queue.queued, part});
    }
    for (double now = trace_.end; !transfers.empty() && transfers.front().begin < queue.done;) {
      TraceSpan& next = transfers.front();
      double const reached = std::min(next.end, queue.done);
      double const seconds = reached - std::exchange(next.begin, reached);
      extend_spans(trace_.links[index].spans, {now, now + seconds, next.part});
      now += seconds;
      if (next.begin == next.end) {
        transfers.pop_front();
      }
    }
  }

  Step const& step_;
  StepTrace trace_;
  std::vector<Backlog> backlogs_;  ///< For each queue.
  int node_ = NO_NODE;
};

}  // namespace
}  // namespace planner

StepTrace trace_step(Step const& step) {
  return planner::TraceRecorder{step}.record();
}

}  // namespace shardwise

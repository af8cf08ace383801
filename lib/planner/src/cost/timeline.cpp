#include "cost/timeline.h"

namespace shardwise::planner {

BackgroundQueues::Mark BackgroundQueues::add(double seconds, double rate) {
  auto queue =
      std::find_if(queues_.begin(), queues_.end(), [&](Queue const& one) { return one.rate == rate; });
  queue = queue != queues_.end() ? queue : queues_.insert(queue, {rate});
  return {static_cast<std::size_t>(queue - queues_.begin()), queue->queued += seconds};
}

void BackgroundQueues::let_run(double seconds, double busy_rate) {
  for (Queue& queue : queues_) {
    queue.done = queue.rate == busy_rate ? queue.done : std::min(queue.queued, queue.done + seconds);
  }
}

double BackgroundQueues::wait_for(Mark mark) {
  if (has_reached(mark)) {
    return 0;
  }
  double const seconds = mark.seconds - queues_[mark.queue].done;
  let_run(seconds);
  queues_[mark.queue].done = mark.seconds;
  return seconds;
}

double DeviceMemory::*get_memory_part(SlotKind kind) {
  switch (kind) {
    case SlotKind::WEIGHT:
      return &DeviceMemory::weights;
    case SlotKind::GRADIENT:
      return &DeviceMemory::gradients;
    case SlotKind::WEIGHT_COPY:
      return &DeviceMemory::weight_copies;
    case SlotKind::ACTIVATION_GRADIENT:
      return &DeviceMemory::activation_gradients;
    case SlotKind::CONSTANT:
      return &DeviceMemory::constants;
    case SlotKind::ACTIVATION:
    case SlotKind::KEPT:
      break;
  }
  return &DeviceMemory::activations;
}

double StepTime::*get_time_part(Step const& step, Action const& action) {
  if (action.transfer >= 0) {
    TransferKind const kind = step.transfers[action.transfer].kind;
    return kind == TransferKind::ACTIVATION ? &StepTime::activation_transfers
           : kind == TransferKind::WEIGHT   ? &StepTime::weight_transfers
                                            : &StepTime::gradient_reduction;
  }
  if (action.kind == ActionKind::HALO || action.kind == ActionKind::HALO_BACKWARD) {
    return &StepTime::halos;
  }
  return action.is_recomputed ? &StepTime::recomputation : &StepTime::compute;
}

namespace {

class Timeline {
 public:
  Timeline(Step const& step, TimelineObserver* observer)
      : step_(step),
        observer_(observer),
        is_filled_(step.slots.size()),
        sharers_(step.slots.size()),
        marks_(step.transfers.size()) {
    held_.optimizer = step.optimizer_bytes;
  }

  Cost follow() {
    std::int64_t const count = step_.micro_batches;
    run_micro_batch(0, 1);
    held_.activations += step_.earlier_output_bytes;
    if (count > 2) {
      run_micro_batch(1, count - 2);
    }
    if (count > 1) {
      run_micro_batch(count - 1, 1);
    }
    held_.activations -= step_.earlier_output_bytes;
    cost_.time.optimizer = step_.optimizer_seconds;
    note_peak(step_.optimizer_scratch_bytes);
    if (observer_ != nullptr) {
      observer_->finish_optimizer(get_held(step_.optimizer_scratch_bytes));
    }
    return cost_;
  }

 private:
  void run_micro_batch(std::int64_t index, std::int64_t count) {
    if (observer_ != nullptr) {
      observer_->begin_micro_batch(index, count);
    }
    auto const repeats = static_cast<double>(count);
    for (Action const& action : step_.actions) {
      if (is_due(action.occasion, index, step_.micro_batches)) {
        double const seconds = take_time(action);
        cost_.time.*get_time_part(step_, action) += repeats * seconds;
        cost_.time.exchanges += repeats * action.exchange_seconds;
        take_memory(action);
        if (observer_ != nullptr) {
          observer_->finish_action(action, seconds, get_held(action.scratch_bytes), queue_);
        }
      }
    }
  }

  double take_time(Action const& action) {
    if (action.transfer < 0) {
      queue_.let_run(action.seconds + action.exchange_seconds);
      return action.seconds;
    }
    StepTransfer const& transfer = step_.transfers[action.transfer];
    if (action.kind == ActionKind::FINISH_TRANSFER) {
      return action.seconds + (transfer.is_background ? queue_.wait_for(marks_[action.transfer]) : 0);
    }
    if (transfer.is_background) {
      marks_[action.transfer] = queue_.add(transfer.background_seconds, transfer.slowest_rate);
    }
    // A transfer for which the device waits has its links to itself.
    queue_.let_run(action.seconds, transfer.is_background ? 0 : transfer.slowest_rate);
    return action.seconds;
  }

  void take_memory(Action const& action) {
    if (action.kind == ActionKind::FREE) {
      for (SlotId const slot : action.inputs) {
        is_filled_[slot] = false;
        share(slot, -1);
      }
      return;
    }
    if (action.transfer >= 0) {
      double const bytes = step_.transfers[action.transfer].buffer_bytes;
      held_.buffers += action.kind == ActionKind::START_TRANSFER ? bytes : -bytes;
    }
    for (SlotId const slot : action.outputs) {
      fill(slot);
    }
    if (action.kind == ActionKind::FORWARD) {
      fill(action.kept);
    }
    note_peak(action.scratch_bytes);
  }

  void fill(SlotId slot) {
    if (slot != NO_SLOT && !is_filled_[slot]) {
      is_filled_[slot] = true;
      share(slot, 1);
    }
  }

  void share(SlotId slot, int change) {
    SlotId const owner = step_.slots[slot].view_of == NO_SLOT ? slot : step_.slots[slot].view_of;
    int const before = std::exchange(sharers_[owner], sharers_[owner] + change);
    if (before == 0 || sharers_[owner] == 0) {
      held_.*get_memory_part(step_.slots[owner].kind) += change * step_.slots[owner].bytes;
    }
  }

  DeviceMemory get_held(double scratch_bytes) const {
    DeviceMemory held = held_;
    held.buffers += scratch_bytes;
    return held;
  }

  void note_peak(double scratch_bytes) {
    if (double const bytes = held_.total() + scratch_bytes; bytes > peak_bytes_) {
      peak_bytes_ = bytes;
      cost_.memory = get_held(scratch_bytes);
    }
  }

  Step const& step_;
  TimelineObserver* observer_;
  Cost cost_;
  DeviceMemory held_;
  double peak_bytes_ = 0;
  std::vector<bool> is_filled_;
  std::vector<int> sharers_;  ///< Of each slot's memory.
  BackgroundQueues queue_;
  std::vector<BackgroundQueues::Mark> marks_;
};

}  // namespace

Cost follow_timeline(Step const& step, TimelineObserver* observer) {
  return Timeline{step, observer}.follow();
}

}  // namespace shardwise::planner

#include "backward_pass.h"

#include <cmath>

#include "combinations.h"

namespace shardwise::reference {
namespace {

constexpr double INPUT_STEP = 1e-6;

double get_statistic_step(double number) {
  return 1e-5 * std::max(std::abs(number), 1e-2);
}

Tensors move_input(Tensors inputs, int input, Tensor const& direction, double step) {
  std::vector<double>& values = inputs[input].values;
  std::transform(values.begin(), values.end(), direction.values.begin(), values.begin(),
                 [&](double value, double change) { return value + step * change; });
  return inputs;
}

/// A number that is not finite has no gradient.
double weigh_change(std::vector<double> const& above, std::vector<double> const& below,
                    std::vector<double> const& weights) {
  double total = 0;
  for (std::size_t index = 0; index < std::min({above.size(), below.size(), weights.size()}); ++index) {
    double const change = (above[index] - below[index]) * weights[index];
    total += std::isfinite(change) ? change : 0;
  }
  return total;
}

double weigh_change(Tensors const& above, Tensors const& below, Tensors const& seeds) {
  double total = 0;
  for (std::size_t output = 0; output < std::min({above.size(), below.size(), seeds.size()}); ++output) {
    if (is_floating(seeds[output].shape.dtype)) {
      total += weigh_change(above[output].values, below[output].values, seeds[output].values);
    }
  }
  return total;
}

class BackwardPass {
 public:
  BackwardPass(Schedule const& schedule, RunOptions const& options, std::vector<TaskState> states)
      : schedule_(schedule), options_(options), states_(std::move(states)), gradients_(states_.size()) {}

  /// An output's gradient has its terms and its copies swapped.
  void seed(Tensors const& seeds, Random& random) {
    for (std::size_t output = 0; output < seeds.size(); ++output) {
      std::vector<Piece> pieces;
      for (Task<Operator> const& task : schedule_.tasks) {
        Piece const& made = task.outputs[output];
        pieces.push_back({made.box, made.copy, made.term});
      }
      Spread held = spread(seeds[output], pieces, random);
      for (std::size_t task = 0; task < held.size(); ++task) {
        gradients_[task].outputs.push_back(std::move(held[task].tensor));
        gradients_[task].contributions.resize(states_[task].combined.size());
      }
    }
  }

  Checked<void> run_exchanges() {
    for (Phase const& phase : schedule_.phases.backward) {
      if (phase.kind == PhaseKind::COMBINE) {
        SHARDWISE_TRY(run_exchange(phase.statistic));
      }
    }
    return {};
  }

  Checked<Slopes> get_slopes(int input, Tensor const& direction) const {
    // Sending the direction along the transfers is the same as sending the gradient back, and adding.
    Spread held;
    for (Task<Operator> const& task : schedule_.tasks) {
      held.push_back({task.inputs[input], crop(direction, direction.box(), task.inputs[input].box)});
    }
    std::vector<Phase> const& phases = schedule_.phases.backward;
    SHARDWISE_ASSIGN(
        Tensors const local,
        gather_reads(schedule_, input, held, !phases.empty() && phases.back().kind == PhaseKind::HALO));
    Slopes slopes;
    for (std::size_t task = 0; task < states_.size(); ++task) {
      auto const run = [&](double step) {
        return run_task(schedule_, task, move_input(states_[task].reads, input, local[task], step),
                        states_[task].combined, options_);
      };
      SHARDWISE_ASSIGN(double const slope, differentiate(task, INPUT_STEP, run));
      // Slices, halos and the input's copies add up. Each of its terms must get the whole gradient.
      auto const copy = static_cast<std::size_t>(held[task].piece.term);
      slopes.resize(std::max(slopes.size(), copy + 1));
      slopes[copy] += slope;
    }
    return slopes;
  }

 private:
  /// How fast a task's part of the loss changes with what `run` moves.
  template <typename Run>
  Checked<double> differentiate(std::size_t task, double step, Run const& run) const {
    SHARDWISE_ASSIGN(TaskResult const above, run(step));
    SHARDWISE_ASSIGN(TaskResult const below, run(-step));
    TaskResult const& gradient = gradients_[task];
    double change = weigh_change(above.outputs, below.outputs, gradient.outputs);
    for (std::size_t turn = 0; turn < gradient.contributions.size(); ++turn) {
      change +=
          weigh_change(above.contributions[turn], below.contributions[turn], gradient.contributions[turn]);
    }
    return change / (2 * step);
  }

  /// A task's own gradient of the combined numbers.
  Checked<Rows> reduce(std::size_t task, std::size_t turn) const {
    Exchange const& exchange = schedule_.tasks[task].exchanges[turn];
    if (std::int64_t const bytes = count_bytes(get_backward_exchange(exchange));
        bytes != exchange.backward_bytes) {
      return fault("task {} contributes {} bytes to the gradient of {}, but states {}", task, bytes,
                   exchange.name, exchange.backward_bytes);
    }
    std::vector<std::int64_t> const places = list_gradient_places(exchange);
    std::vector<Rows> combined = states_[task].combined;
    Rows gradient;
    for (std::int64_t row = 0; row < count_rows(exchange); ++row) {
      for (std::int64_t const place : places) {
        double& number = combined[turn][row * count_numbers_in_row(exchange) + place];
        double const original = number;
        auto const run = [&](double step) {
          number = original + step;
          return run_task(schedule_, task, states_[task].reads, combined, options_);
        };
        SHARDWISE_ASSIGN(gradient.emplace_back(), std::isfinite(original)
                                                      ? differentiate(task, get_statistic_step(original), run)
                                                      : 0);
        number = original;
      }
    }
    return gradient;
  }

  Checked<void> run_exchange(int statistic) {
    SHARDWISE_ASSIGN(std::size_t const turn, find_turn(schedule_, statistic));
    std::vector<Exchange> backward;
    std::vector<Rows> rows;
    for (std::size_t task = 0; task < states_.size(); ++task) {
      backward.push_back(get_backward_exchange(schedule_.tasks[task].exchanges[turn]));
      SHARDWISE_ASSIGN(rows.emplace_back(), reduce(task, turn));
    }
    SHARDWISE_TRY(combine_in_groups(backward, rows, false));
    for (std::size_t task = 0; task < states_.size(); ++task) {
      gradients_[task].contributions[turn] = get_contribution_gradient(
          schedule_.tasks[task].exchanges[turn], states_[task].result.contributions[turn],
          states_[task].combined[turn], rows[task]);
    }
    return {};
  }

  Schedule const& schedule_;
  RunOptions const& options_;
  std::vector<TaskState> states_;
  std::vector<TaskResult> gradients_;  ///< Of each task's result, as far as they are known.
};

}  // namespace

bool has_gradient(Signature const& signature, int input) {
  return is_floating(signature.input_at(input).dtype) && input < signature.first_buffer;
}

Result<double> get_whole_slope(Operator const& op, Tensors const& inputs, int input, Tensor const& direction,
                               Tensors const& seeds, Evaluator const& evaluator) {
  SHARDWISE_ASSIGN(Tensors const above, evaluator(op, move_input(inputs, input, direction, INPUT_STEP)));
  SHARDWISE_ASSIGN(Tensors const below, evaluator(op, move_input(inputs, input, direction, -INPUT_STEP)));
  return weigh_change(above, below, seeds) / (2 * INPUT_STEP);
}

Checked<std::vector<Slopes>> get_task_slopes(Schedule const& schedule, std::span<Spread const> inputs,
                                             Tensors const& directions, Tensors const& seeds,
                                             RunOptions const& options, Random& random) {
  SHARDWISE_ASSIGN(std::vector<TaskState> states, run_forward_pass(schedule, inputs, options));
  BackwardPass pass{schedule, options, std::move(states)};
  pass.seed(seeds, random);
  SHARDWISE_TRY(pass.run_exchanges());
  std::vector<Slopes> slopes(inputs.size());
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (has_gradient(schedule.signature, input)) {
      SHARDWISE_ASSIGN(slopes[input], pass.get_slopes(input, directions[input]));
    }
  }
  return slopes;
}

}  // namespace shardwise::reference

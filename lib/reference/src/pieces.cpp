#include <shardwise/reference/pieces.h>

#include <map>

#include "numbers.h"
#include "random_inputs.h"

namespace shardwise::reference {
namespace {

/// What a task's local operator takes of the first input: its own piece, and what it is sent.
Checked<Tensor> gather_reads(Box const& reads, std::size_t task,
                             std::span<HaloTransfer const* const> received, Spread const& input) {
  Held const& own = input[task];
  Tensor tensor = crop(own.tensor, own.piece.box, reads);
  std::int64_t filled = get_num_elements(intersect(own.piece.box, reads));
  for (HaloTransfer const* const transfer : received) {
    Held const& sender = input[static_cast<std::size_t>(transfer->from)];
    if (intersect(sender.piece.box, transfer->box) != transfer->box) {
      return failure(ErrorCode::FAILED, "task " + std::to_string(transfer->from) + " is to send " +
                            to_string(transfer->box) + ", which it does not hold");
    }
    add_overlap(crop(sender.tensor, sender.piece.box, transfer->box), transfer->box, tensor, reads);
    filled += get_num_elements(transfer->box);
  }
  if (filled != get_num_elements(reads)) {
    return failure(ErrorCode::FAILED, "task " + std::to_string(task) + " reads " + to_string(reads) +
                          ", but its piece and halo do not make that up");
  }
  return tensor;
}

Checked<void> check_holdings(std::span<Task<Operator> const> tasks, std::span<Spread const> inputs) {
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    if (inputs.size() != tasks[task].inputs.size()) {
      return failure(ErrorCode::FAILED, "the tasks take " + std::to_string(tasks[task].inputs.size()) + " inputs");
    }
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (inputs[input].size() != tasks.size() ||
          inputs[input][task].piece.box != tasks[task].inputs[input].box) {
        return failure(ErrorCode::FAILED, "task " + std::to_string(task) + " does not hold its piece of input " +
                              std::to_string(input));
      }
    }
  }
  return {};
}

}  // namespace

Spread spread(Tensor const& whole, std::span<Piece const> pieces, Random& random) {
  // The first term is whatever the others leave of the value. Copies of a term share it.
  Tensor remainder;
  std::map<std::int64_t, Tensor> terms;
  for (Piece const& piece : pieces) {
    if (piece.term > 0 && !terms.contains(piece.term)) {
      if (terms.empty()) {
        remainder = whole;
      }
      Tensor const& term = terms[piece.term] = make_random_term(whole, random);
      std::transform(remainder.values.begin(), remainder.values.end(), term.values.begin(),
                     remainder.values.begin(), [&](double a, double b) { return subtract(whole.shape.dtype, a, b); });
    }
  }
  Spread held;
  for (Piece const& piece : pieces) {
    Tensor const& term = piece.term > 0 ? terms[piece.term] : (terms.empty() ? whole : remainder);
    held.push_back({piece, crop(term, whole.box(), piece.box)});
  }
  return held;
}

Spread spread(Tensor const& whole, MeshLayout const& layout, Random& random) {
  std::vector<Piece> pieces;
  for (std::int64_t device = 0; device < get_device_count(layout.mesh); ++device) {
    pieces.push_back(get_device_piece(layout, device));
  }
  return spread(whole, pieces, random);
}

Checked<Tensor> assemble(Spread const& pieces, TensorShape const& shape) {
  Tensor whole = Tensor::filled(shape);
  std::map<Piece, Tensor const*> first_copies;
  std::map<std::int64_t, std::int64_t> elements_by_term;
  for (auto const& [piece, tensor] : pieces) {
    if (TensorShape const wanted{get_dims(piece.box), shape.dtype};
        tensor.shape != wanted || wanted.rank() != shape.rank()) {
      return failure(ErrorCode::FAILED, "the piece " + to_string(piece.box) + " of " + to_string(shape) +
                            " came out as " + to_string(tensor.shape));
    }
    auto const [first, is_new] = first_copies.try_emplace({piece.box, piece.term}, &tensor);
    if (is_new) {
      add_overlap(tensor, piece.box, whole, whole.box());
      elements_by_term[piece.term] += get_num_elements(piece.box);
    } else if (get_difference(tensor, *first->second) > TOLERANCE) {
      return failure(ErrorCode::FAILED, "the copies of " + to_string(piece.box) + " differ");
    }
  }
  auto const is_covered = [&](auto const& term) { return term.second == get_num_elements(shape); };
  if (pieces.empty() || !std::all_of(elements_by_term.begin(), elements_by_term.end(), is_covered)) {
    return failure(ErrorCode::FAILED, "the pieces do not make up " + to_string(shape));
  }
  return whole;
}

Checked<std::vector<Spread>> run_tasks(std::span<Task<Operator> const> tasks,
                                       std::span<HaloTransfer const> transfers,
                                       std::span<Spread const> inputs, Evaluator const& evaluator) {
  SHARDWISE_TRY(check_holdings(tasks, inputs));
  std::vector<std::vector<HaloTransfer const*>> received(tasks.size());
  for (HaloTransfer const& transfer : transfers) {
    if (std::min(transfer.from, transfer.to) < 0 ||
        std::max(transfer.from, transfer.to) >= std::ssize(tasks)) {
      return failure(ErrorCode::FAILED, "a transfer names a task that does not exist");
    }
    received[static_cast<std::size_t>(transfer.to)].push_back(&transfer);
  }
  std::vector<Spread> outputs(tasks.empty() ? 0 : tasks[0].outputs.size());
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    Task<Operator> const& task = tasks[index];
    Tensors reads(inputs.size());
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      std::span<HaloTransfer const* const> const halo{received[index].data(),
                                                      input == 0 ? received[index].size() : 0};
      SHARDWISE_ASSIGN(reads[input], gather_reads(task.reads[input], index, halo, inputs[input]));
    }
    Result<Tensors> made = evaluator(task.local_op, reads);
    if (!made || made->size() != outputs.size()) {
      return failure(ErrorCode::FAILED, "task " + std::to_string(index) + " cannot run: " +
                            (made ? "it makes another number of outputs" : made.error().message()));
    }
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      outputs[output].push_back({task.outputs[output], std::move((*made)[output])});
    }
  }
  return outputs;
}

Checked<std::vector<Spread>> run_layout(Operator const& op, OperatorLayout const& layout,
                                        std::span<Spread const> inputs, Evaluator const& evaluator) {
  SHARDWISE_ASSIGN(auto const shapes, get_parallel_shapes(layout.inputs));
  SHARDWISE_ASSIGN(auto const tasks, get_tasks(op, shapes, Halos::ALLOW));
  SHARDWISE_ASSIGN(HaloPlan const halo, get_halo_plan(op, shapes));

  std::vector<Spread> by_task(inputs.size(), Spread(tasks.size()));
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    for (std::int64_t device = 0; device < std::ssize(inputs[input]) && device < std::ssize(tasks);
         ++device) {
      by_task[input][get_device_task(layout, device)] = inputs[input][device];
    }
  }
  SHARDWISE_ASSIGN(std::vector<Spread> made, run_tasks(tasks, halo.transfers, by_task, evaluator));
  std::vector<Spread> by_device(made.size());
  for (std::size_t output = 0; output < made.size(); ++output) {
    for (std::int64_t device = 0; device < std::ssize(tasks); ++device) {
      by_device[output].push_back({get_device_piece(layout.outputs[output], device),
                                   std::move(made[output][get_device_task(layout, device)].tensor)});
    }
  }
  return by_device;
}

}  // namespace shardwise::reference

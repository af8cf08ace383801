#include <shardwise/reference/verify.h>

#include "evaluation.h"

namespace shardwise::reference {
namespace {

std::vector<Piece> get_input_pieces(std::vector<Task<Operator>> const& tasks, std::size_t input) {
  std::vector<Piece> pieces;
  pieces.reserve(tasks.size());
  for (Task<Operator> const& task : tasks) {
    pieces.push_back(task.inputs[input]);
  }
  return pieces;
}

Result<std::vector<Piece>> list_pieces(ParallelTensorShape const& shape) {
  SHARDWISE_ASSIGN(auto const tasks, get_tasks(Operator{NoopAttrs{}}, {&shape, 1}));
  return get_input_pieces(tasks, 0);
}

/// A parallel operator has no tasks: each piece of its output is put together from those of its input.
Result<Spread> redistribute(Tensor const& whole, ParallelTensorShape const& from,
                            ParallelTensorShape const& to, Random& random) {
  SHARDWISE_ASSIGN(std::vector<Piece> const sources, list_pieces(from));
  SHARDWISE_ASSIGN(std::vector<Piece> const targets, list_pieces(to));
  SHARDWISE_TRY(check_work(0, 64 * static_cast<double>(sources.size() * targets.size())));
  std::int64_t const terms_added = from.sum_degree.value / to.sum_degree.value;
  Spread const held = spread(whole, sources, random);
  Spread moved;
  for (Piece const& target : targets) {
    Tensor tensor = Tensor::filled({get_dims(target.box), to.dtype});
    for (auto const& [piece, values] : held) {
      if (piece.term / terms_added == target.term &&
          piece.copy == target.copy % from.discard_copy_degree.value) {
        add_overlap(values, piece.box, tensor, target.box);
      }
    }
    moved.push_back({target, std::move(tensor)});
  }
  return moved;
}

/// Counts the whole tensors, their terms and pieces, and what the tasks receive.
Status check_size(Inference const& inference, ParallelShapes inputs, ParallelShapes outputs,
                  HaloPlan const& halo) {
  double elements = static_cast<double>(halo.total_bytes) / static_cast<double>(size_of(inputs[0].dtype));
  for (ParallelShapes const shapes : {inputs, outputs}) {
    for (ParallelTensorShape const& shape : shapes) {
      double const held =
          static_cast<double>(shape.sum_degree.value) * static_cast<double>(shape.discard_copy_degree.value);
      elements += (1 + held) * static_cast<double>(get_num_elements(get_reduced_shape(shape)));
    }
  }
  return check_work(elements, get_operation_count(inference.signature, inference.grid) *
                                  static_cast<double>(inference.grid.task_count));
}

Checked<void> compare(std::vector<Spread> const& made, Tensors const& correct, Verification& verification) {
  if (made.size() != correct.size()) {
    return failure(ErrorCode::FAILED, "the tasks make another number of outputs than the whole");
  }
  for (std::size_t output = 0; output < made.size(); ++output) {
    SHARDWISE_ASSIGN(Tensor const assembled, assemble(made[output], correct[output].shape));
    verification.difference = std::max(verification.difference, get_difference(assembled, correct[output]));
    if (verification.difference > TOLERANCE) {
      return failure(ErrorCode::FAILED, "output " + std::to_string(output) + " differs from the whole's by " +
                            std::to_string(verification.difference));
    }
  }
  return {};
}

Result<Verification> verify_accepted(Query const& query, Inference const& inference,
                                     VerifyOptions const& options) {
  auto const& [signature, grid] = inference;
  std::vector<ParallelTensorShape> const input_shapes = get_input_shapes(signature, grid);
  SHARDWISE_ASSIGN(std::vector<ParallelTensorShape> const output_shapes, get_output_shapes(signature, grid));
  SHARDWISE_ASSIGN(HaloPlan const halo, get_halo_plan(signature, grid));
  SHARDWISE_TRY(check_size(inference, input_shapes, output_shapes, halo));

  std::vector<TensorShape> whole_shapes;
  std::transform(input_shapes.begin(), input_shapes.end(), std::back_inserter(whole_shapes),
                 get_reduced_shape);
  Random random{options.seed};
  Tensors const inputs =
      options.inputs.empty() ? make_random_inputs(query.op, whole_shapes, random) : options.inputs;
  auto const fits = [](Tensor const& tensor, TensorShape const& shape) {
    return tensor.shape == shape && std::ssize(tensor.values) == get_num_elements(shape);
  };
  if (!std::equal(inputs.begin(), inputs.end(), whole_shapes.begin(), whole_shapes.end(), fits)) {
    return refuse(Problem::VALUES_DO_NOT_FIT, {});
  }
  SHARDWISE_ASSIGN(Tensors const correct, options.evaluator(query.op, inputs));

  Checked<std::vector<Spread>> made;
  if (signature.degree_change.target != DegreeChange::Target::NONE) {
    SHARDWISE_ASSIGN(made->emplace_back(),
                     redistribute(inputs[0], input_shapes[0], output_shapes[0], random));
  } else {
    SHARDWISE_ASSIGN(auto const tasks, get_tasks(query.op, query.inputs, query.halos()));
    std::vector<Spread> held;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      held.push_back(spread(inputs[input], get_input_pieces(tasks, input), random));
    }
    made = run_tasks(tasks, halo.transfers, held, options.evaluator);
  }

  Verification verification{.task_count = grid.task_count};
  if (Checked<void> const outcome =
          made.and_then([&](auto const& outputs) { return compare(outputs, correct, verification); });
      !outcome) {
    verification.mismatch = outcome.error().message;
  }
  return verification;
}

}  // namespace

Result<Verification> verify(Query const& query, VerifyOptions const& options) {
  Inference inference;
  SHARDWISE_TRY(infer(query.op, query.inputs, query.halos(), inference));
  Result<Verification> verification = verify_accepted(query, inference, options);
  if (!verification) {
    verification.error().op = inference.signature.name;
  }
  return verification;
}

}  // namespace shardwise::reference

#include <numeric>

#include <shardwise/reference/pieces.h>

#include "support/answers.h"
#include "support/property.h"
#include "support/random_operators.h"

namespace shardwise::test {
namespace {

using namespace reference;

Piece with_sum_and_copy_swapped(Piece piece) {
  std::swap(piece.term, piece.copy);
  return piece;
}

double weigh(Tensors const& outputs, Tensors const& weights) {
  double total = 0;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    total = std::inner_product(outputs[index].values.begin(), outputs[index].values.end(),
                               weights[index].values.begin(), total);
  }
  return total;
}

/// The gradient of input `index` along `direction`. A difference is exact, since the operator is linear
/// there.
double differentiate(Operator const& op, Tensors inputs, std::size_t index, Tensor const& direction,
                     Tensors const& output_gradients) {
  double const before = weigh(evaluate(op, inputs).value(), output_gradients);
  add_overlap(direction, direction.box(), inputs[index], direction.box());
  return weigh(evaluate(op, inputs).value(), output_gradients) - before;
}

std::vector<int> list_linear_inputs(Signature const& signature) {
  std::vector<int> linear;
  for (int index = 0; index < signature.input_count() && signature.nonlinearity.empty(); ++index) {
    if (std::any_of(signature.linear_sets.begin(), signature.linear_sets.end(),
                    [&](IndexSet set) { return set.contains(signature.repeats_input ? 0 : index); })) {
      linear.push_back(index);
    }
  }
  return linear;
}

/// Each task's data. A halo comes from the tasks that hold the same term, so it is cut from that term.
std::vector<Tensors> cut(Tensors const& wholes, std::vector<std::vector<Piece>> const& pieces_by_operand,
                         Random& random) {
  std::vector<Tensors> by_task(pieces_by_operand[0].size());
  for (std::size_t operand = 0; operand < wholes.size(); ++operand) {
    Spread const held = spread(wholes[operand], pieces_by_operand[operand], random);
    for (std::size_t task = 0; task < held.size(); ++task) {
      by_task[task].push_back(held[task].tensor);
    }
  }
  return by_task;
}

// Gradients are compared along a random direction, which two evaluations give and a wrong one almost surely
// fails.
TEST_CASE("local gradients, put together by the gradient shape, equal the whole gradient") {
  check_property("gradients", 1000, [] {
    Application const application = draw_application();
    Query const query = draw_accepted_query(application);
    std::vector<int> const linear = list_linear_inputs(get_signature(query.op, application.inputs).value());
    if (linear.empty() || application.inputs[linear[0]].dtype == DataType::BOOL) {
      discard_case();
    }
    std::size_t const chosen = linear[draw(0, std::ssize(linear) - 1)];
    std::vector const tasks = get_tasks(query.op, query.inputs, query.halos()).value();
    GradientShapes const gradient_shapes = get_gradient_shapes(query.op, query.inputs, query.halos()).value();

    Random random{1};
    Tensors const inputs = make_random_inputs(query.op, application.inputs, random);
    Tensor const direction = make_random_tensor(application.inputs[chosen], random);
    Tensors output_gradients;
    for (ParallelTensorShape const& output : gradient_shapes.outputs) {
      output_gradients.push_back(make_random_tensor(get_reduced_shape(output), random));
    }
    std::vector<std::vector<Piece>> read(inputs.size());
    std::vector<std::vector<Piece>> seeded(output_gradients.size());
    for (Task<Operator> const& task : tasks) {
      for (std::size_t input = 0; input < inputs.size(); ++input) {
        read[input].push_back({task.reads[input], task.inputs[input].term, task.inputs[input].copy});
      }
      for (std::size_t output = 0; output < seeded.size(); ++output) {
        seeded[output].push_back(with_sum_and_copy_swapped(task.outputs[output]));
      }
    }
    std::vector<Tensors> const local_inputs = cut(inputs, read, random);
    std::vector<Tensors> const local_gradients = cut(output_gradients, seeded, random);

    // Slices, halos and terms add up; each copy must reach the whole gradient on its own.
    std::vector<double> by_copy(gradient_shapes.inputs[chosen].discard_copy_degree.value);
    for (std::size_t task = 0; task < tasks.size(); ++task) {
      Piece const piece = with_sum_and_copy_swapped(read[chosen][task]);
      PROPERTY_REQUIRE(piece.term < gradient_shapes.inputs[chosen].sum_degree.value);
      by_copy.at(piece.copy) +=
          differentiate(tasks[task].local_op, local_inputs[task], chosen,
                        crop(direction, direction.box(), piece.box), local_gradients[task]);
    }
    double const correct = differentiate(query.op, inputs, chosen, direction, output_gradients);
    for (double const gradient : by_copy) {
      PROPERTY_REQUIRE(std::abs(gradient - correct) < 1e-6 * (1 + std::abs(correct)));
    }
  });
}

}  // namespace
}  // namespace shardwise::test

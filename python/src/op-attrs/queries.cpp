#include <shardwise/op-attrs/exchange_workspace.h>
#include <shardwise/op-attrs/halo.h>
#include <shardwise/op-attrs/infer.h>
#include <shardwise/op-attrs/parallelization_view.h>
#include <shardwise/op-attrs/weights.h>
#include <shardwise/op-attrs/workspace.h>

#include "binding/json.h"

namespace shardwise::python {

template Type& type_of<Task<Operator>>();

namespace {

using Shapes = std::vector<ParallelTensorShape>;
using WholeShapes = std::vector<TensorShape>;
using WholeSpan = std::span<TensorShape const>;

Inference get_inference(Operator const& op, Shapes const& inputs, Allowances allowances) {
  Inference inference;
  require(infer(op, ParallelShapes{inputs}, allowances, inference));
  return inference;
}

void define_shape_queries() {
  constexpr char const* INDEXED = "op, *inputs, index=0, **allowances";
  constexpr char const* PLAIN = "op, *inputs, **allowances";
  define(
      "get_output_shape", INDEXED,
      "The shape of an output, if the tasks can make it at no cost beyond what is allowed.\n\n"
      "Inputs go one by one or as a list, and weights may be left out. If each is a `TensorShape`, so is the "
      "result.",
      +[](Operator const& op, WholeShapes const& inputs, int index, Allowances) {
        return get_output_shape(op, WholeSpan{inputs}, index);
      });
  define(
      "get_output_shape", INDEXED, "",
      +[](Operator const& op, Shapes const& inputs, int index, Allowances allowances) {
        return get_output_shape(op, ParallelShapes{inputs}, allowances, index);
      });
  define(
      "try_output_shape", INDEXED,
      "As `get_output_shape`, but it gives a refusal, which is far quicker than raising it.",
      +[](Operator const& op, Shapes const& inputs, int index,
          Allowances allowances) -> std::variant<ParallelTensorShape, ShapeError> {
        Result<ParallelTensorShape> const output =
            get_output_shape(op, ParallelShapes{inputs}, allowances, index);
        if (!output) {
          return output.error();
        }
        return *output;
      });
  define(
      "get_output_shapes", PLAIN, "As `get_output_shape`, for every output.",
      +[](Operator const& op, WholeShapes const& inputs, Allowances) {
        return get_output_shapes(op, WholeSpan{inputs});
      });
  define(
      "get_output_shapes", PLAIN, "", +[](Operator const& op, Shapes const& inputs, Allowances allowances) {
        return get_output_shapes(op, ParallelShapes{inputs}, allowances);
      });
  define(
      "get_weight_shapes", PLAIN, "The weights that go with these data inputs, in the operator's order.",
      +[](Operator const& op, WholeShapes const& inputs, Allowances) {
        return get_weight_shapes(op, WholeSpan{inputs});
      });
  define(
      "get_weight_shapes", PLAIN, "", +[](Operator const& op, Shapes const& inputs, Allowances allowances) {
        return get_weight_shapes(op, ParallelShapes{inputs}, allowances);
      });
  define(
      "get_gradient_shapes", PLAIN, "What the backward tasks take and make.",
      +[](Operator const& op, Shapes const& inputs, Allowances allowances) {
        return get_gradient_shapes(op, ParallelShapes{inputs}, allowances);
      });
  define(
      "get_operation_count", PLAIN, "The arithmetic of the busiest task. A multiply-add counts as two.",
      +[](Operator const& op, Shapes const& inputs, Allowances allowances) {
        return get_operation_count(op, ParallelShapes{inputs}, allowances);
      });
}

void define_parallelizations() {
  Class<ParallelizationView>{"A sequence of `Parallelization`, each of which is made when it is asked for."}
      .property<&ParallelizationView::size>("_size")
      .property<&ParallelizationView::signature>("signature", "The operator's, whose factors the grids have.")
      .method(
          "_at", "index", "",
          +[](ParallelizationView const& self, std::int64_t index) { return self.at(index); });
  define(
      "get_valid_parallelizations", "op, inputs, task_count, *, only='', **allowances",
      "Every valid way to run as so many tasks, as a sequence that costs the same however long it is.\n\n"
      "`only` names the axes that may be split, as in `batch heads/8`. A `*` allows all that it does not "
      "name.",
      +[](Operator const& op, WholeShapes const& inputs, std::int64_t task_count, std::string const& only,
          Allowances allowances) {
        Signature const signature = get_signature(op, WholeSpan{inputs}).value();
        return view_valid_parallelizations(signature, task_count, allowances,
                                           parse_degree_filter(signature, only).value());
      })
      .is_long();
}

void define_signatures() {
  Class<Signature> signature{
      "An operator applied to inputs of given sizes, as data. Every rule follows from it."};
  signature.property<&Signature::input_count>("input_count")
      .property<&Signature::output_count>("output_count")
      .is_only_a_result()
      .prints();
  signature.method(
      "input_at", "index", "The operand of an input, which may be one of several repetitions.",
      +[](Signature const& self, int index) -> Operand const& {
        check_index("input", index, self.input_count());
        return self.input_at(index);
      });
  signature.method(
      "output_at", "index", "Likewise, of an output.",
      +[](Signature const& self, int index) -> Operand const& {
        check_index("output", index, self.output_count());
        return self.output_at(index);
      });
  Class<TaskGrid>{
      "An operator's tasks, with an axis for each factor, then for each linear set, then for copies."}
      .property<&TaskGrid::copies>("copies")
      .property<&TaskGrid::needs_halo>("needs_halo")
      .property<&TaskGrid::needs_exchange>("needs_exchange")
      .is_only_a_result();

  define(
      "get_signature", "op, *inputs", "The operator's rule, for whole inputs of these shapes.",
      +[](Operator const& op, WholeShapes const& inputs) { return get_signature(op, WholeSpan{inputs}); });
  define("infer", "op, inputs, **allowances", "The signature, and the one task grid that the inputs imply.",
         get_inference);
  define(
      "describe_split", "op, inputs, **allowances", "Names what is split, as in `batch/4 height/2`.",
      +[](Operator const& op, Shapes const& inputs, Allowances allowances) {
        Inference const inference = get_inference(op, inputs, allowances);
        return to_string(inference.signature, inference.grid);
      });
  define(
      "get_backward_reads", "signature, differentiated",
      "What the backward pass reads for the gradients of these places in `signature.inputs`.",
      +[](Signature const& of, IndexSet differentiated) { return get_backward_reads(of, differentiated); });
  define(
      "get_workspace", "op, call", "The bytes that a kernel holds beside its operands and their gradients.",
      +[](Operator const& op, KernelCall const& call) {
        require(!call.inputs.empty() && !call.outputs.empty(), "a call has inputs and outputs");
        return get_workspace(op, call);
      });
  define(
      "get_exchange_workspace", "exchange", "The bytes that a kernel holds of the other members' statistics.",
      +[](Exchange const& exchange) { return get_exchange_workspace(exchange); });
}

void define_tasks() {
  Class<Task<Operator>>{
      "What one task holds, reads and makes. Running `local_op` on the `reads` gives the `outputs`.", "Task"}
      .property<&TaskPieces::is_idle>("is_idle", "It only sends its halos, and takes part in its exchanges.");

  define(
      "get_task", "op, inputs, index, **allowances",
      "One task, at a cost that does not depend on how many there are.",
      +[](Operator const& op, Shapes const& inputs, std::int64_t index, Allowances allowances) {
        return get_task(op, ParallelShapes{inputs}, index, allowances);
      });
  define(
      "get_tasks", "op, inputs, **allowances", "Every task, in the grid's row-major order.",
      +[](Operator const& op, Shapes const& inputs, Allowances allowances) {
        return get_tasks(op, ParallelShapes{inputs}, allowances);
      })
      .is_long();
  define(
      "get_local_shapes", "signature, task", "The shapes of a task's reads, which its local operator takes.",
      +[](Signature const& signature, Task<Operator> const& task) {
        require(std::ssize(task.reads) == signature.input_count(), "the task is of another operator");
        return get_local_shapes(signature, task);
      });
  define(
      "get_halo_plan", "op, inputs, **allowances", "The transfers between tasks that let a split window run.",
      +[](Operator const& op, Shapes const& inputs, Allowances allowances) {
        return get_halo_plan(op, ParallelShapes{inputs}, allowances);
      })
      .is_long();
  define(
      "get_exchanges", "op, inputs, **allowances", "The statistics that the first task combines with others.",
      +[](Operator const& op, Shapes const& inputs, Allowances allowances) {
        return get_exchanges(op, ParallelShapes{inputs}, allowances);
      });
  define(
      "get_group_member", "grid, exchange, member", "The task that is this member of the exchange's group.",
      +[](TaskGrid const& grid, Exchange const& exchange, std::int64_t member) {
        check_index("member", member, exchange.group_size);
        return get_group_member(grid, exchange, member);
      });
  define(
      "get_phases", "op, inputs, **allowances", "What every task goes through, forward and backward.",
      +[](Operator const& op, Shapes const& inputs, Allowances allowances) {
        Inference const inference = get_inference(op, inputs, allowances);
        return get_phases(inference.signature, inference.grid);
      });
}

void check_resampling(Mapping mapping, std::int64_t input_size, std::int64_t output_size) {
  require(mapping != Mapping::SLIDING, "a sliding window has no mapping of its own");
  require(std::min(input_size, output_size) > 0 && std::max(input_size, output_size) <= MAX_RESAMPLED_SIZE,
          "sizes must be from 1 to 2^30");
}

void define_windows() {
  define(
      "get_output_size", "window, input_size", "Validates the window, and counts its outputs.",
      +[](Window const& window, std::int64_t input_size) { return get_output_size(window, input_size); });
  define(
      "get_same_padding", "window, input_size, side='upper'",
      "The padding that gives `ceil(input_size / stride)` outputs.",
      +[](Window const& window, std::int64_t input_size, SamePadding side) {
        return get_same_padding(window, input_size, side);
      });
  define(
      "get_source_position", "mapping, input_size, output_size, output",
      "Where an output of a nearest, linear or cubic mapping lies among the inputs.",
      +[](Mapping mapping, std::int64_t input_size, std::int64_t output_size, std::int64_t output) {
        check_resampling(mapping, input_size, output_size);
        check_index("output", output, output_size);
        return get_source_position(mapping, input_size, output_size, output);
      });
  define(
      "get_mapped_range", "mapping, input_size, output_size, outputs, shift=0",
      "The range that some outputs read.",
      +[](Mapping mapping, std::int64_t input_size, std::int64_t output_size, Range outputs, int shift) {
        check_resampling(mapping, input_size, output_size);
        require(!outputs.empty() && Range{0, output_size}.contains(outputs),
                "the range is not one of outputs");
        return get_mapped_range(mapping, input_size, output_size, outputs, shift);
      });
}

}  // namespace

void define_queries() {
  define_json(Class<Query>{"An operator and its inputs, as the command reads them."});
  define_shape_queries();
  define_signatures();
  define_parallelizations();
  define_tasks();
  define_windows();
}

}  // namespace shardwise::python

#include <cstdlib>

#include <shardwise/op-attrs/parallelizations.h>
#include <shardwise/report/options.h>
#include <shardwise/report/picture.h>
#include <shardwise/report/query_splitter.h>

using namespace shardwise;

namespace {

/// An accepted query has valid outputs, and its last task's local operator makes that task's piece.
void check_answer(Query const& query) {
  Inference inference;
  if (Status const status = infer(query.op, query.inputs, query.allowances(), inference); !status) {
    if (status.error().message().empty()) {
      std::abort();
    }
    return;
  }
  auto const& [signature, grid] = inference;
  if (Result<ParallelTensorShape> const output = get_output_shape(query.op, query.inputs, query.allowances());
      output && !validate(*output, query.allowances())) {
    std::abort();
  }
  if (grid.task_count <= 64) {
    for (report::Format const format : {report::Format::TEXT, report::Format::JSON}) {
      static_cast<void>(report::report_inference(query, format, {.tasks = true, .signature = true}));
      static_cast<void>(report::report_options(query, 4, format));
    }
    static_cast<void>(report::Picture{}.add(query));
  }
  if (Result<Task<Operator>> const task = get_task(query.op, query.inputs, inference, grid.task_count - 1);
      task && !task->is_idle()) {
    std::vector<TensorShape> const reads = get_local_shapes(signature, *task);
    if (std::any_of(reads.begin(), reads.end(),
                    [](TensorShape const& read) { return get_num_elements(read) == 0; }) ||
        std::any_of(task->outputs.begin(), task->outputs.end(),
                    [](Piece const& piece) { return get_num_elements(piece.box) == 0; })) {
      return;
    }
    Result<TensorShape> const piece = get_output_shape(task->local_op, reads);
    if (piece ? piece->dims != get_dims(task->outputs[0].box) : piece.error().code != ErrorCode::TOO_LARGE) {
      std::abort();
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(std::uint8_t const* data, std::size_t size) {
  report::QuerySplitter splitter{[](Parsed<Query> const& query) {
    if (query) {
      check_answer(*query);
    }
  }};
  splitter.feed({reinterpret_cast<char const*>(data), size});
  splitter.finish();
  return 0;
}

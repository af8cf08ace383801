// Reads any bytes as an ONNX model, and plans the small ones.

#include <cstdlib>

#include <shardwise/graph/onnx.h>
#include <shardwise/graph/passes.h>
#include <shardwise/planner/files.h>
#include <shardwise/planner/search.h>

extern "C" int LLVMFuzzerTestOneInput(std::uint8_t const* data, std::size_t size) {
  using namespace shardwise;
  std::string_view const bytes{reinterpret_cast<char const*>(data), size};
  Parsed<OnnxModel> const model =
      read_onnx(bytes, {{{"batch", 2}}}).or_else([&](Error const&) { return read_onnx(bytes); });
  if (!model || model->graph.nodes().size() > 200) {
    return 0;
  }
  if (Parsed<Graph> const again = simplify(model->graph);
      !again && again.error().code != ErrorCode::TOO_LARGE) {
    std::abort();
  }
  Planned<Plan> const plan =
      find_plan(model->graph, {{{"gpu", 2, 1e9, 1e-6}}, {1e12, 1e12, 1 << 30}}, {.max_work = 1e6});
  if (plan && !(plan->lower_bound_seconds <= plan->step_seconds() && !write_plan(*plan).empty())) {
    std::abort();
  }
  return 0;
}

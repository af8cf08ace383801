// Reads an ONNX model, and lists its weights.

#include <fstream>
#include <iostream>
#include <sstream>

#include <shardwise/graph/onnx.h>

using namespace shardwise;

int main() {
  std::ostringstream bytes;
  bytes << std::ifstream{"examples/transformer.onnx", std::ios::binary}.rdbuf();
  Parsed<OnnxModel> const model = read_onnx(bytes.str(), {.dims = {{"batch", 16}}});
  if (!model) {
    std::cerr << model.error() << '\n';
    return 1;
  }
  for (GraphNode const& node : model->graph.nodes()) {
    if (is_weight(node.role)) {
      std::cout << node.name << ": " << to_string(model->graph.tensors()[node.outputs[0]].shape) << '\n';
    }
  }
  return 0;
}

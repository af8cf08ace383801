#include "commands.h"
#include "framework/queries.h"
#include "onnx/model_arguments.h"

namespace shardwise::cli {
namespace {

ExitStatus run(ModelArguments const& arguments) {
  Parsed<OnnxModel> const model = arguments.read();
  if (!model) {
    return complain(model.error().message);
  }
  if (arguments.json) {
    Json tensors = Json::object();
    for (NamedShape const& tensor : model->tensors) {
      tensors[tensor.name] = write_json(tensor.shape);
    }
    print(dump_json({{"tensors", std::move(tensors)}}) + '\n');
    return ExitStatus::ACCEPTED;
  }
  report::Rows rows{{"shape", "tensor"}};
  for (NamedShape const& tensor : model->tensors) {
    rows.push_back({to_string(tensor.shape), tensor.name});
  }
  print(report::format_table(rows, 0));
  return ExitStatus::ACCEPTED;
}

}  // namespace

Command make_shapes_command() {
  auto const arguments = std::make_shared<ModelArguments>();
  return {
      .name = "shapes",
      .summary = "Infer the shape of every tensor of an ONNX model",
      .example = "shardwise shapes examples/cnn.onnx --dim batch=64 --dim height=224 --dim width=224",
      .options = arguments->options(),
      .run = [arguments] { return run(*arguments); },
  };
}

}  // namespace shardwise::cli

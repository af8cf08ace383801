shardwise_add_commands(onnx model_arguments.cpp shapes.cpp)

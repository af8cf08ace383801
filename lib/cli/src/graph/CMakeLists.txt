shardwise_add_commands(graph model_arguments.cpp shapes.cpp)

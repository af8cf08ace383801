shardwise_add_commands(planner page.cpp plan.cpp report.cpp)
target_link_libraries(shardwise-cli-planner PRIVATE shardwise-cli-onnx)

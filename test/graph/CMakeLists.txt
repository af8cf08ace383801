shardwise_add_test(graph shardwise::graph)
target_compile_definitions(test-graph PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

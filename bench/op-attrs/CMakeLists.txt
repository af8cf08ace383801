shardwise_add_program(bench-infer infer.cpp)
target_link_libraries(bench-infer PRIVATE shardwise::op-attrs benchmark::benchmark)
add_dependencies(benchmarks bench-infer)

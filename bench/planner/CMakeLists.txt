shardwise_add_program(bench-planner planner_bench.cpp)
shardwise_compile_quickly(planner_bench.cpp)
target_link_libraries(bench-planner PRIVATE shardwise::planner benchmark::benchmark_main)
add_dependencies(benchmarks bench-planner)

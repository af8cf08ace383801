set(sources meshes.cpp)
set(libraries shardwise::op-attrs benchmark::benchmark)
if(TARGET shardwise::reference
   AND TARGET shardwise::targets
   AND TARGET shardwise::testing)
  list(APPEND sources components.cpp)
  list(APPEND libraries shardwise::reference shardwise::targets shardwise::testing)
endif()

shardwise_add_program(bench-infer infer.cpp ${sources})
shardwise_compile_together(bench-infer calls ${sources})
target_link_libraries(bench-infer PRIVATE ${libraries})
add_dependencies(benchmarks bench-infer)

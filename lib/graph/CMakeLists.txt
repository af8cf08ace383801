find_package(fmt 9 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(graph ${sources})
shardwise_compile_target_quickly(shardwise-graph)
shardwise_compile_together(shardwise-graph all ${sources})
target_link_libraries(
  shardwise-graph
  PUBLIC shardwise::op-attrs shardwise::reference
  PRIVATE fmt::fmt)

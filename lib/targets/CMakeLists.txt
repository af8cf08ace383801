find_package(fmt 9 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(targets ${sources})
target_link_libraries(
  shardwise-targets
  PUBLIC shardwise::op-attrs
  PRIVATE fmt::fmt)
shardwise_compile_target_quickly(shardwise-targets)
shardwise_compile_together(shardwise-targets all ${sources})

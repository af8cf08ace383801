find_package(fmt 9 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(targets ${sources})
shardwise_compile_quickly(${sources})
target_link_libraries(
  shardwise-targets
  PUBLIC shardwise::op-attrs
  PRIVATE fmt::fmt)

find_package(fmt 9 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(planner ${sources})
file(GLOB hot_sources CONFIGURE_DEPENDS src/solver/*.cpp src/search_space.cpp src/cost_model.cpp)
list(REMOVE_ITEM sources ${hot_sources})
shardwise_compile_quickly(${sources})
target_link_libraries(
  shardwise-planner
  PUBLIC shardwise::graph
  PRIVATE fmt::fmt)

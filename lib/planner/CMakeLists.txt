find_package(fmt 9 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(planner ${sources})
file(GLOB hot_sources CONFIGURE_DEPENDS src/solver/*.cpp src/search_space.cpp src/cost_model.cpp)
shardwise_compile_together(shardwise-planner search ${hot_sources} src/data_parallel.cpp src/search.cpp src/training.cpp)
shardwise_compile_quickly(src/check_lists.cpp src/cluster.cpp src/plan.cpp src/read_plan.cpp src/write_plan.cpp)
target_link_libraries(
  shardwise-planner
  PUBLIC shardwise::graph
  PRIVATE fmt::fmt)

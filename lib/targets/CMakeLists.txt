find_package(fmt 9 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(targets ${sources})
target_link_libraries(
  shardwise-targets
  PUBLIC shardwise::op-attrs
  PRIVATE fmt::fmt)

# Most of the compile time goes to the Operator variant, which one unit pays for once. A build with tests keeps
# the files apart, for clang-tidy. Not shardwise_compile_quickly: a file with its own options leaves the unit.
target_compile_options(shardwise-targets PRIVATE $<$<CONFIG:Release>:-O1>)
if(NOT SHARDWISE_BUILD_TESTS)
  set_target_properties(shardwise-targets PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()

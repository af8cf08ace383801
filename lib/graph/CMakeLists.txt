find_package(fmt 9 REQUIRED)
include(find_onnx.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(graph ${sources})
shardwise_compile_quickly(${sources})
target_link_libraries(
  shardwise-graph
  PUBLIC shardwise::op-attrs
  PRIVATE shardwise::reference ${onnx_prefix}onnx_proto fmt::fmt)

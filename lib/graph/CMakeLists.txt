find_package(fmt 9 REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/find_onnx.cmake)
if(NOT TARGET ${shardwise_onnx_prefix}onnx_proto)
  message(FATAL_ERROR "The component graph needs ONNX and protobuf. Install them, or leave it out of SHARDWISE_COMPONENTS.")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(graph ${sources})
shardwise_compile_quickly(${sources})
target_link_libraries(
  shardwise-graph
  PUBLIC shardwise::op-attrs
  PRIVATE shardwise::reference ${shardwise_onnx_prefix}onnx_proto fmt::fmt)

find_package(fmt 9 REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/find_onnx.cmake)
if(NOT TARGET ${shardwise_onnx_prefix}onnx_proto)
  message(FATAL_ERROR "The component graph needs ONNX and protobuf. Install them, or leave it out of SHARDWISE_COMPONENTS.")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(graph ${sources})
shardwise_compile_target_quickly(shardwise-graph)
file(GLOB rule_sources CONFIGURE_DEPENDS src/onnx/*_rules.cpp src/onnx/call.cpp)
list(FILTER sources EXCLUDE REGEX "decode\\.cpp$")
shardwise_compile_together(shardwise-graph reader ${sources})
shardwise_compile_together(shardwise-graph rules ${rule_sources})
target_link_libraries(
  shardwise-graph
  PUBLIC shardwise::op-attrs
  PRIVATE shardwise::reference ${shardwise_onnx_prefix}onnx_proto protobuf::libprotobuf fmt::fmt)

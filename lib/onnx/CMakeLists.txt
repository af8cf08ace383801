find_package(fmt 9 REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/find_onnx.cmake)
if(NOT TARGET ${shardwise_onnx_prefix}onnx_proto)
  message(FATAL_ERROR "The component onnx needs ONNX and protobuf. Install them, or leave it out of SHARDWISE_COMPONENTS.")
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(onnx ${sources})
shardwise_compile_target_quickly(shardwise-onnx)
file(GLOB rule_sources CONFIGURE_DEPENDS src/*_rules.cpp src/call.cpp src/pieces.cpp src/shorthands.cpp)
file(GLOB decoder_sources CONFIGURE_DEPENDS src/decode*.cpp src/wire.cpp)
shardwise_compile_together(shardwise-onnx reader ${sources})
shardwise_compile_together(shardwise-onnx rules ${rule_sources})
shardwise_compile_together(shardwise-onnx decoder ${decoder_sources})
target_link_libraries(
  shardwise-onnx
  PUBLIC shardwise::graph
  PRIVATE ${shardwise_onnx_prefix}onnx_proto protobuf::libprotobuf fmt::fmt)

# Who links the planner gets the reader too. shardwise-config.cmake does the same for the installed package.
if(TARGET shardwise-planner)
  set_property(TARGET shardwise-planner APPEND PROPERTY INTERFACE_LINK_LIBRARIES $<BUILD_INTERFACE:shardwise::onnx>)
endif()

find_package(fmt 9 REQUIRED)
# Only its own package file knows what a recent protobuf links to; Debian's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(ONNX REQUIRED)
if(TARGET ONNX::onnx_proto)
  set(onnx_proto ONNX::onnx_proto)
else()
  set(onnx_proto onnx_proto)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(graph ${sources})
shardwise_compile_quickly(${sources})
target_link_libraries(
  shardwise-graph
  PUBLIC shardwise::op-attrs
  PRIVATE shardwise::reference ${onnx_proto} fmt::fmt)

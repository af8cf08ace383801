# Finds ONNX's targets, for the build and for the installed package alike. If they are there, they are
# ${shardwise_onnx_prefix}onnx and ${shardwise_onnx_prefix}onnx_proto.

# Only its own package file knows what a recent protobuf links to; Debian's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf QUIET)
endif()
if(Protobuf_FOUND)
  find_package(ONNX QUIET)
endif()
if(TARGET ONNX::onnx_proto)
  set(shardwise_onnx_prefix ONNX::)
endif()

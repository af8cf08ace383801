# Finds the targets ${onnx_prefix}onnx and ${onnx_prefix}onnx_proto.

# Only its own package file knows what a recent protobuf links to; Debian's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(ONNX REQUIRED)
if(TARGET ONNX::onnx_proto)
  set(onnx_prefix ONNX::)
endif()

# Finds ONNX's protobuf classes, for the build and for the installed package alike. Sets shardwise_onnx_proto
# to their target if they are there.

# Only its own package file knows what a recent protobuf links to; Debian's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf)
endif()
if(Protobuf_FOUND)
  find_package(ONNX)
endif()
foreach(shardwise_candidate onnx_proto ONNX::onnx_proto)
  if(TARGET ${shardwise_candidate})
    set(shardwise_onnx_proto ${shardwise_candidate})
  endif()
endforeach()

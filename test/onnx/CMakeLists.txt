# ONNX's own parser turns the tests' text into models.
include(${PROJECT_SOURCE_DIR}/cmake/find_onnx.cmake)
shardwise_add_test(onnx shardwise::onnx ${shardwise_onnx_prefix}onnx protobuf::libprotobuf)
target_compile_definitions(test-onnx PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

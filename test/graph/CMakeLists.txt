# ONNX's own parser turns the tests' text into models.
include(${PROJECT_SOURCE_DIR}/cmake/find_onnx.cmake)
shardwise_add_test(graph shardwise::graph shardwise::reference ${shardwise_onnx_prefix}onnx protobuf::libprotobuf)
target_compile_definitions(test-graph PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

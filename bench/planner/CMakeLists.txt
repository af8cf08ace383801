shardwise_add_program(bench-planner planner_bench.cpp)
shardwise_compile_target_quickly(bench-planner)
target_link_libraries(bench-planner PRIVATE shardwise::report-planner benchmark::benchmark_main)
add_dependencies(benchmarks bench-planner)

shardwise_add_program(fit-devices fit/fit_devices.cpp fit/runs.cpp)
shardwise_compile_target_quickly(fit-devices)
target_link_libraries(fit-devices PRIVATE shardwise::planner)
# It prices each plan many times, without checking that it fits.
target_include_directories(fit-devices PRIVATE ${PROJECT_SOURCE_DIR}/lib/planner/src)
add_dependencies(benchmarks fit-devices)

# ONNX's own library writes the model that is read, and is the reader's yardstick.
if(TARGET shardwise-onnx)
  find_package(fmt 9 REQUIRED)
  include(${PROJECT_SOURCE_DIR}/cmake/find_onnx.cmake)
  target_sources(bench-planner PRIVATE graph_bench.cpp)
  target_link_libraries(bench-planner PRIVATE shardwise::onnx ${shardwise_onnx_prefix}onnx protobuf::libprotobuf fmt::fmt)
endif()

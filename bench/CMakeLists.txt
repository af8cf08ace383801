find_package(benchmark REQUIRED)

# Builds every benchmark.
add_custom_target(benchmarks)

foreach(component op-attrs ${SHARDWISE_ENABLED_COMPONENTS})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${component}/CMakeLists.txt)
    add_subdirectory(${component})
  endif()
endforeach()

cmake_minimum_required(VERSION 3.22)
project(
  shardwise
  VERSION 0.2.0
  DESCRIPTION "Parallel shape inference for distributed training"
  LANGUAGES CXX)

include(GNUInstallDirs)
include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(op-attrs)
foreach(component IN LISTS SHARDWISE_ENABLED_COMPONENTS)
  add_subdirectory(lib/${component})
endforeach()

if(SHARDWISE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(SHARDWISE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
  add_subdirectory(examples)
endif()
if(SHARDWISE_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(SHARDWISE_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()
if(SHARDWISE_PRECOMPILE)
  include(cmake/precompile.cmake)
endif()
if(SHARDWISE_INSTALL)
  include(cmake/package.cmake)
endif()

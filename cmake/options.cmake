# Another project that includes this one gets op-attrs alone, unless it asks for more.
set(all_components testing reference kernels targets graph planner onnx report cli)
if(PROJECT_IS_TOP_LEVEL)
  set(default_components "all")
endif()
set(SHARDWISE_COMPONENTS
    "${default_components}"
    CACHE STRING "What to build besides op-attrs: all, or a list out of ${all_components}")

option(SHARDWISE_BUILD_TESTS "Build the tests and examples" OFF)
option(SHARDWISE_BUILD_PYTHON "Build the Python module, into python/shardwise" OFF)
option(SHARDWISE_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(SHARDWISE_BUILD_FUZZERS "Build the fuzzers, with Clang" OFF)
option(SHARDWISE_INSTALL "Add the install and package rules" ${PROJECT_IS_TOP_LEVEL})
option(SHARDWISE_WITH_CUDA "Build the CUDA kernels if nvcc is found" ON)
option(SHARDWISE_WITH_MPI "Build the MPI transport if MPI is found" ON)
option(SHARDWISE_WITH_ONNX "Build the ONNX reader with the planner if ONNX is found" ON)
option(SHARDWISE_UNITY "Compile groups of small files as one" ON)
option(SHARDWISE_PRECOMPILE "Compile the common headers once" OFF)
option(SHARDWISE_WERROR "Treat warnings as errors" OFF)
set(SHARDWISE_UNOPTIMIZED
    ""
    CACHE STRING "A regular expression for the targets that take longer to optimise than to run")
set(SHARDWISE_SANITIZE
    ""
    CACHE STRING "A value for -fsanitize, such as address,undefined")

set(wanted ${SHARDWISE_COMPONENTS})
if("all" IN_LIST wanted)
  set(wanted ${all_components})
  find_package(rapidcheck QUIET)
  if(NOT rapidcheck_FOUND AND NOT "testing" IN_LIST SHARDWISE_COMPONENTS)
    list(REMOVE_ITEM wanted testing)
  endif()
endif()
if(SHARDWISE_BUILD_TESTS)
  list(APPEND wanted testing)
endif()
if(SHARDWISE_BUILD_PYTHON)
  list(APPEND wanted kernels targets planner report)
endif()
list(REMOVE_ITEM wanted op-attrs)
foreach(component IN LISTS wanted)
  if(NOT component IN_LIST all_components)
    message(FATAL_ERROR "SHARDWISE_COMPONENTS names '${component}'; the components are: ${all_components}")
  endif()
endforeach()
if("planner" IN_LIST wanted AND NOT "onnx" IN_LIST wanted)
  if(SHARDWISE_WITH_ONNX)
    include(${CMAKE_CURRENT_LIST_DIR}/find_onnx.cmake)
  endif()
  # The planner's command and tests read models. Its library does not.
  if("cli" IN_LIST wanted OR SHARDWISE_BUILD_TESTS OR (SHARDWISE_WITH_ONNX AND TARGET ${shardwise_onnx_prefix}onnx_proto))
    list(APPEND wanted onnx)
  endif()
endif()
if("cli" IN_LIST wanted)
  list(APPEND wanted report)
endif()
if("planner" IN_LIST wanted OR "onnx" IN_LIST wanted)
  list(APPEND wanted graph)
endif()
if("graph" IN_LIST wanted)
  list(APPEND wanted reference)
endif()

# In the order of their dependencies.
set(SHARDWISE_ENABLED_COMPONENTS "")
foreach(component IN LISTS all_components)
  if(component IN_LIST wanted)
    list(APPEND SHARDWISE_ENABLED_COMPONENTS ${component})
  endif()
endforeach()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
# With paths made relative to the checkout, every clone shares the cache. Clang's precompiled headers hold absolute ones.
find_program(SHARDWISE_CCACHE ccache)
if(PROJECT_IS_TOP_LEVEL
   AND SHARDWISE_CCACHE
   AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER
   AND (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR NOT SHARDWISE_PRECOMPILE))
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_SLOPPINESS=pch_defines,time_macros
                                  ${SHARDWISE_CCACHE})
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

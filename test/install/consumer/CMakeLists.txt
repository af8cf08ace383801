# Another project that uses shardwise: the installed package, or with SHARDWISE_GIT a fetched copy.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(SHARDWISE_GIT)
  include(FetchContent)
  FetchContent_Declare(shardwise GIT_REPOSITORY ${SHARDWISE_GIT} GIT_TAG ${SHARDWISE_COMMIT})
  FetchContent_MakeAvailable(shardwise)
else()
  set(VERSION 0.2 CACHE STRING "The version to ask for")
  find_package(shardwise ${VERSION} REQUIRED COMPONENTS ${COMPONENTS})
endif()

add_executable(quick_start quick_start.cpp)
target_link_libraries(quick_start PRIVATE shardwise::op-attrs)
foreach(component IN LISTS COMPONENTS)
  add_executable(${component} ${component}.cpp)
  target_link_libraries(${component} PRIVATE shardwise::${component})
endforeach()
if(TARGET shardwise::onnx)
  # The reader comes with the planner.
  add_executable(read_onnx onnx.cpp)
  target_link_libraries(read_onnx PRIVATE shardwise::planner)
endif()

# The examples of release 0.1.0, linked as its manual says. They come from git's history.
cmake_minimum_required(VERSION 3.22)
project(old_examples LANGUAGES CXX)

find_package(shardwise 0.1 REQUIRED COMPONENTS op-attrs reference kernels targets planner)

set(examples quick_start tensor_parallel custom_operator kernels targets planner)
set(libraries op-attrs op-attrs reference kernels targets planner)
foreach(example library IN ZIP_LISTS examples libraries)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE shardwise::${library})
endforeach()

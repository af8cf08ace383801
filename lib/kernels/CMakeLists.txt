find_package(hwy 1.0.3 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt 9 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp src/cpu/*.cpp src/sharded/*.cpp)
shardwise_add_library(kernels ${sources})
target_link_libraries(
  shardwise-kernels
  PUBLIC shardwise::op-attrs
  PRIVATE hwy::hwy OpenMP::OpenMP_CXX fmt::fmt)

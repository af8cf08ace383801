find_package(tl-expected REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(fmt 9 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB json_sources CONFIGURE_DEPENDS src/json/*.cpp)
shardwise_add_library(op-attrs ${sources})
shardwise_compile_quickly(${json_sources})
target_link_libraries(
  shardwise-op-attrs
  PUBLIC tl::expected nlohmann_json::nlohmann_json
  PRIVATE fmt::fmt)

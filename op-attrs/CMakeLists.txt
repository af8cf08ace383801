find_package(tl-expected REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(fmt 9 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(op-attrs ${sources})

file(GLOB operators src/ops/*.cpp)
list(FILTER operators EXCLUDE REGEX "/(pool|conv)\\.cpp$")
shardwise_compile_together(shardwise-op-attrs operators ${operators} src/describing.cpp)
file(GLOB values src/*.cpp)
list(FILTER values EXCLUDE REGEX "/(operator|describing)\\.cpp$")
shardwise_compile_together(shardwise-op-attrs values ${values})
file(GLOB engine src/engine/*.cpp)
shardwise_compile_together(shardwise-op-attrs engine ${engine})
file(GLOB mesh src/mesh/*.cpp)
list(FILTER mesh EXCLUDE REGEX "/reshard\\.cpp$")
shardwise_compile_together(shardwise-op-attrs mesh ${mesh})
file(GLOB json src/json/*.cpp)
shardwise_compile_together(shardwise-op-attrs json ${json})

target_link_libraries(
  shardwise-op-attrs
  PUBLIC tl::expected nlohmann_json::nlohmann_json
  PRIVATE fmt::fmt)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(reference ${sources})
shardwise_compile_quickly(${sources})
target_link_libraries(shardwise-reference PUBLIC shardwise::op-attrs)

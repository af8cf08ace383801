find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(testing ${sources})
target_link_libraries(shardwise-testing PUBLIC shardwise::op-attrs rapidcheck)
# RapidCheck's templates take far longer to optimise than to run.
target_compile_options(shardwise-testing PRIVATE $<$<CONFIG:Release>:-O0>)
shardwise_compile_together(shardwise-testing all ${sources})

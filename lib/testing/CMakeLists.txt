find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
shardwise_add_library(testing ${sources})
target_link_libraries(shardwise-testing PUBLIC shardwise::op-attrs rapidcheck)
# RapidCheck's templates take far longer to optimise than to run.
shardwise_leave_unoptimized(shardwise-testing)
shardwise_compile_together(shardwise-testing all ${sources})

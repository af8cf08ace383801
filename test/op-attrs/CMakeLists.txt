find_package(Threads REQUIRED)
shardwise_add_test(op-attrs Threads::Threads)

# ThreadSanitizer needs only this file.
shardwise_add_program(test-threads EXCLUDE_FROM_ALL threads.cpp)
target_link_libraries(test-threads PRIVATE test-support Threads::Threads)

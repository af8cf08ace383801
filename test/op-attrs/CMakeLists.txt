find_package(Threads REQUIRED)
shardwise_add_test(op-attrs Threads::Threads)

# ThreadSanitizer needs only this file, and of the tests' support only the headers.
shardwise_add_program(test-threads EXCLUDE_FROM_ALL threads.cpp ../support/main.cpp)
target_include_directories(test-threads PRIVATE $<TARGET_PROPERTY:test-support,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(test-threads PRIVATE shardwise::op-attrs doctest::doctest Threads::Threads)

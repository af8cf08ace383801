shardwise_add_test(cli-files shardwise-cli-framework)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME cli COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_queries.py)
set_tests_properties(cli PROPERTIES ENVIRONMENT "SHARDWISE=$<TARGET_FILE:shardwise>;SHARDWISE_SANITIZE=${SHARDWISE_SANITIZE}")
add_dependencies(tests shardwise)

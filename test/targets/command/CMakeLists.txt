shardwise_add_test(targets-command test-targets-helpers)
add_dependencies(test-targets-command shardwise)
target_compile_definitions(test-targets-command PRIVATE SHARDWISE_PROGRAM="$<TARGET_FILE:shardwise>"
                                                        SHARDWISE_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")

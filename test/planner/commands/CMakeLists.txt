shardwise_add_test(planner-commands shardwise::report-planner shardwise::reference)
target_compile_definitions(test-planner-commands PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                         PROGRAM="$<TARGET_FILE:shardwise>")
add_dependencies(test-planner-commands shardwise)

shardwise_add_test(planner-commands shardwise::report-planner shardwise::reference)
find_program(SHARDWISE_CHROMIUM chromium)
target_compile_definitions(
  test-planner-commands PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}" PROGRAM="$<TARGET_FILE:shardwise>"
                                CHROMIUM="${SHARDWISE_CHROMIUM}" PAGES_DIR="${CMAKE_CURRENT_BINARY_DIR}/pages")
add_dependencies(test-planner-commands shardwise)

add_test(NAME page COMMAND test-planner-commands --no-skip --test-suite=browser)
set_tests_properties(page PROPERTIES TIMEOUT 300)
if(NOT SHARDWISE_CHROMIUM OR SHARDWISE_SANITIZE)
  set_tests_properties(page PROPERTIES DISABLED ON)
endif()

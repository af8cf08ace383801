shardwise_add_test(planner shardwise::planner shardwise::reference)
target_compile_definitions(test-planner PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# The solver is also tested alone, on problems that no small graph poses.
target_include_directories(test-planner PRIVATE ${PROJECT_SOURCE_DIR}/lib/planner/src)

if(TARGET shardwise)
  add_subdirectory(commands)
endif()

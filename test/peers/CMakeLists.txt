shardwise_add_program(list-layouts list_layouts.cpp)
target_link_libraries(list-layouts PRIVATE shardwise::op-attrs)
add_dependencies(tests list-layouts)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME peers COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_layouts.py $<TARGET_FILE:list-layouts>)
set_tests_properties(peers PROPERTIES SKIP_RETURN_CODE 77 LABELS frameworks)

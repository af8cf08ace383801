# The docs' commands name build/, and use every component and the Python package.
if(PROJECT_BINARY_DIR STREQUAL "${PROJECT_SOURCE_DIR}/build"
   AND "all" IN_LIST SHARDWISE_COMPONENTS
   AND SHARDWISE_BUILD_PYTHON
   AND CMAKE_GENERATOR STREQUAL "Ninja")
  shardwise_add_program(operator-reference operator_reference.cpp)
  target_link_libraries(operator-reference PRIVATE shardwise::op-attrs)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  add_test(NAME docs COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_docs.py)
  set_tests_properties(docs PROPERTIES RUN_SERIAL ON)
  add_dependencies(tests operator-reference shardwise shardwise-python)
endif()

# shardwise_add_example(NAME LIBRARIES...) makes bin/example-NAME from NAME.cpp, and runs it as a test.
function(shardwise_add_example name)
  foreach(library IN LISTS ARGN)
    if(NOT TARGET ${library})
      return()
    endif()
  endforeach()
  shardwise_add_program(example-${name} ${name}.cpp)
  target_link_libraries(example-${name} PRIVATE ${ARGN})
  add_test(NAME example-${name} COMMAND example-${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_dependencies(tests example-${name})
endfunction()

shardwise_add_example(kernels shardwise::kernels)

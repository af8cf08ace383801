if(NOT SHARDWISE_BUILD_PYTHON)
  return()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
add_dependencies(tests shardwise-python)

function(shardwise_add_python_test name)
  add_test(
    NAME ${name}
    COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${ARGN}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # The tests run side by side, so idle threads would spin in each other's time.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/python;OMP_NUM_THREADS=1")
endfunction()

# The package's own tests, and one more for each folder, so that they can run side by side.
file(GLOB package_tests CONFIGURE_DEPENDS test_*.py)
shardwise_add_python_test(python ${package_tests})
file(GLOB folders CONFIGURE_DEPENDS */test_*.py)
list(TRANSFORM folders REPLACE "/[^/]*$" "")
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  cmake_path(GET folder FILENAME name)
  shardwise_add_python_test(python-${name} ${folder})
  set_tests_properties(python-${name} PROPERTIES LABELS frameworks)
endforeach()

# The real back ends come from requirements-dev.txt. Where one is missing, its test fails.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
add_dependencies(tests shardwise)
foreach(system pytorch onnxruntime litert cudnn vela)
  add_test(NAME targets-${system} COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider
                                          ${CMAKE_CURRENT_SOURCE_DIR}/test_${system}.py)
  set_tests_properties(targets-${system} PROPERTIES ENVIRONMENT
                                                    "SHARDWISE_PROGRAM=$<TARGET_FILE:shardwise>;OMP_NUM_THREADS=1")
  set_tests_properties(targets-${system} PROPERTIES LABELS frameworks)
endforeach()

find_package(doctest REQUIRED)
find_package(fmt REQUIRED)

# Everything in this folder spends longer compiling than running.
set(SHARDWISE_UNOPTIMIZED .)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test-support STATIC ${support_sources})
shardwise_configure_target(test-support)
target_include_directories(test-support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test-support PUBLIC shardwise::testing doctest::doctest)

# Builds every test program and what the tests run.
add_custom_target(tests)

# shardwise_add_test(NAME LIBRARIES...) makes bin/test-NAME from this folder's .cpp files.
function(shardwise_add_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  shardwise_add_program(test-${name} ${sources})
  shardwise_compile_together(test-${name} all ${sources})
  target_link_libraries(test-${name} PRIVATE test-support ${ARGN})
  add_test(NAME ${name} COMMAND test-${name})
  add_dependencies(tests test-${name})
endfunction()

# A test that needs PyTorch or another of the large packages of requirements-dev.txt has the label `frameworks`.
foreach(component op-attrs ${SHARDWISE_ENABLED_COMPONENTS} peers docs python)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${component}/CMakeLists.txt)
    add_subdirectory(${component})
  endif()
endforeach()

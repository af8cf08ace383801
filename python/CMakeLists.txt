find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python module needs the headers of Python 3.10 or later: python3-dev on Debian and Ubuntu.")
endif()
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python module needs nanobind: ${Python_EXECUTABLE} -m pip install nanobind")
endif()

# The tables that say what Python sees. They run once, and need neither Python's headers nor optimising.
file(GLOB query_sources CONFIGURE_DEPENDS src/op-attrs/*.cpp)
file(GLOB planner_sources CONFIGURE_DEPENDS src/planner/*.cpp)
add_library(shardwise-python-tables OBJECT ${query_sources} src/graph.cpp ${planner_sources})
shardwise_configure_target(shardwise-python-tables)
shardwise_compile_together(shardwise-python-tables queries ${query_sources})
shardwise_compile_together(shardwise-python-tables planner ${planner_sources})
shardwise_leave_unoptimized(shardwise-python-tables)
target_include_directories(shardwise-python-tables PUBLIC src)
target_link_libraries(shardwise-python-tables PUBLIC shardwise::report-planner shardwise::report-reference shardwise::report-targets)

file(GLOB binding_sources CONFIGURE_DEPENDS src/binding/*.cpp)
nanobind_add_module(shardwise-python NB_SUPPRESS_WARNINGS NOMINSIZE ${binding_sources} src/kernels/pooling.cpp src/kernels/host_team.cpp)
shardwise_configure_target(shardwise-python)
shardwise_compile_target_quickly(shardwise-python)
shardwise_compile_together(shardwise-python all ${binding_sources})
target_compile_definitions(shardwise-python PRIVATE SHARDWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(shardwise-python PRIVATE shardwise-python-tables shardwise::kernels ${CMAKE_DL_LIBS})
# Its search for NaN needs vectors.
set_source_files_properties(src/kernels/pooling.cpp PROPERTIES COMPILE_OPTIONS -O3)
# {fmt} goes inside, and no symbol comes out to meet those of PyTorch's own copy.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(static_fmt ${PROJECT_SOURCE_DIR}/cmake/static_fmt.cpp)
  target_sources(shardwise-python PRIVATE ${static_fmt})
  set_source_files_properties(${static_fmt} PROPERTIES COMPILE_OPTIONS -fno-inline)
  target_link_options(shardwise-python PRIVATE LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)
  # The linker keeps the first copy of an inline function, which must not be the tables' unoptimised one.
  target_link_options(shardwise-python PRIVATE "LINKER:--whole-archive,$<TARGET_FILE:shardwise-op-attrs>,--no-whole-archive")
endif()

# In a checkout the module and its stubs go beside the package's sources, so that PYTHONPATH=python finds them all.
# Building a wheel leaves the checkout as it is.
file(GLOB python_sources CONFIGURE_DEPENDS shardwise/*.py)
set(package ${CMAKE_CURRENT_SOURCE_DIR}/shardwise)
if(SKBUILD)
  set(package ${CMAKE_CURRENT_BINARY_DIR}/shardwise)
  file(COPY ${python_sources} DESTINATION ${package})
  install(TARGETS shardwise-python LIBRARY DESTINATION shardwise)
  install(FILES ${package}/_api.pyi DESTINATION shardwise)
endif()
set_target_properties(shardwise-python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS "${python_sources}")
add_custom_command(
  TARGET shardwise-python
  POST_BUILD
  COMMAND ${Python_EXECUTABLE} -B -m shardwise._stubs ${package}/_api.pyi
  WORKING_DIRECTORY ${package}/..
  VERBATIM)

find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)

# What every command shares: arguments, reading queries, and writing answers and files.
file(GLOB framework_sources CONFIGURE_DEPENDS src/framework/*.cpp)
add_library(shardwise-cli-framework STATIC ${framework_sources})
shardwise_configure_target(shardwise-cli-framework)
target_include_directories(shardwise-cli-framework PUBLIC src)
target_compile_definitions(shardwise-cli-framework PRIVATE SHARDWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(
  shardwise-cli-framework
  PUBLIC shardwise::op-attrs fmt::fmt
  PRIVATE CLI11::CLI11)
shardwise_compile_target_quickly(shardwise-cli-framework)
shardwise_compile_together(shardwise-cli-framework all ${framework_sources})
set_source_files_properties(src/framework/arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(GLOB core_sources CONFIGURE_DEPENDS src/op-attrs/*.cpp)
shardwise_add_program(shardwise src/main.cpp ${core_sources})
shardwise_compile_target_quickly(shardwise)
target_link_libraries(shardwise PRIVATE shardwise-cli-framework)

# shardwise_add_commands(COMPONENT SOURCES...) adds a library's commands to the program.
function(shardwise_add_commands component)
  add_library(shardwise-cli-${component} STATIC ${ARGN})
  shardwise_configure_target(shardwise-cli-${component})
  shardwise_compile_quickly(${ARGN})
  target_link_libraries(shardwise-cli-${component} PUBLIC shardwise-cli-framework shardwise::${component})
  string(TOUPPER ${component} name)
  target_compile_definitions(shardwise PRIVATE SHARDWISE_HAS_${name})
  target_link_libraries(shardwise PRIVATE shardwise-cli-${component})
endfunction()

foreach(component IN LISTS SHARDWISE_ENABLED_COMPONENTS)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/src/${component}/CMakeLists.txt)
    add_subdirectory(src/${component})
  endif()
endforeach()

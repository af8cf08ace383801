# The common headers take seconds to read. This compiles them once for each level of optimisation, for all targets.

function(shardwise_list_targets folder result)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  get_property(subfolders DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    shardwise_list_targets(${subfolder} inner)
    list(APPEND targets ${inner})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

# Makes a target whose precompiled headers others reuse.
function(shardwise_add_headers name optimization)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/headers.cpp CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
  shardwise_configure_target(${name})
  set_target_properties(${name} PROPERTIES SHARDWISE_OPTIMIZATION "${optimization}")
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/op-attrs/include)
  target_link_libraries(${name} PRIVATE tl::expected nlohmann_json::nlohmann_json fmt::fmt)
  target_precompile_headers(${name} PRIVATE <shardwise/op-attrs/operator.h> <nlohmann/json.hpp> <fmt/format.h>)
endfunction()

function(shardwise_share_headers target)
  get_property(optimization TARGET ${target} PROPERTY SHARDWISE_OPTIMIZATION)
  set(headers shardwise-headers${optimization})
  if(NOT TARGET ${headers})
    shardwise_add_headers(${headers} "${optimization}")
  endif()
  target_precompile_headers(${target} REUSE_FROM ${headers})
  # A program would otherwise get -fPIE.
  target_compile_options(${target} PRIVATE -fPIC)

  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    get_source_file_property(own_flags ${source} DIRECTORY ${folder} COMPILE_OPTIONS)
    if(own_flags)
      set_source_files_properties(${source} DIRECTORY ${folder} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endfunction()

find_package(tl-expected REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(fmt REQUIRED)
# CMake would mark them as the system's headers, which hides their warnings.
set(CMAKE_PCH_PROLOGUE "")

shardwise_list_targets(${PROJECT_SOURCE_DIR} targets)
# OpenMP, MPI and nanobind give these flags of their own.
list(FILTER targets EXCLUDE REGEX "^(shardwise|bench)-kernels$|-mpi$|^shardwise-python$")
foreach(target IN LISTS targets)
  get_target_property(is_configured ${target} SHARDWISE_IS_CONFIGURED)
  if(is_configured)
    shardwise_share_headers(${target})
  endif()
endforeach()

# The warnings, sanitizers and optimisation that all of the project's own code is built with.
function(shardwise_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # Clang's -Wconversion also covers indexing a container with an int, which GCC's leaves alone.
  set(flags -Wall -Wextra -Wconversion -Wno-sign-conversion -fno-semantic-interposition)
  if(SHARDWISE_WERROR)
    list(APPEND flags -Werror)
  endif()
  if(SHARDWISE_SANITIZE)
    list(APPEND flags -fsanitize=${SHARDWISE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${SHARDWISE_SANITIZE})
    if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
      list(APPEND flags -fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/cmake/sanitizer-ignorelist.txt)
    endif()
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>"
                                           "$<$<CONFIG:Release>:$<TARGET_PROPERTY:SHARDWISE_OPTIMIZATION>>")
  set_target_properties(${target} PROPERTIES SHARDWISE_IS_CONFIGURED ON)
  if(SHARDWISE_UNOPTIMIZED AND target MATCHES "${SHARDWISE_UNOPTIMIZED}")
    shardwise_leave_unoptimized(${target})
  endif()
endfunction()

# For a target that takes longer to optimise than to run.
function(shardwise_leave_unoptimized target)
  set_target_properties(${target} PROPERTIES SHARDWISE_OPTIMIZATION -O0)
endfunction()

# For a target that is never hot: it compiles in half the time.
function(shardwise_compile_target_quickly target)
  get_target_property(optimization ${target} SHARDWISE_OPTIMIZATION)
  if(NOT optimization)
    set_target_properties(${target} PROPERTIES SHARDWISE_OPTIMIZATION -O1)
  endif()
endfunction()

# The same for some files of a target. A file with flags of its own joins no group, and gets no precompiled headers.
function(shardwise_compile_quickly)
  set(is_optimized "$<NOT:$<BOOL:$<TARGET_PROPERTY:SHARDWISE_OPTIMIZATION>>>")
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "$<$<AND:$<CONFIG:Release>,${is_optimized}>:-O1>")
endfunction()

# shardwise_compile_together(TARGET GROUP FILES...) compiles small files as one, to parse their headers once.
# Names in their unnamed namespaces must differ.
function(shardwise_compile_together target group)
  if(SHARDWISE_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${group})
  endif()
endfunction()

# shardwise_add_library(NAME SOURCES...) makes shardwise::NAME from this folder's include/ and src/.
function(shardwise_add_library name)
  set(target shardwise-${name})
  add_library(${target} STATIC ${ARGN})
  add_library(shardwise::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  shardwise_configure_target(${target})
  target_include_directories(
    ${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE src)
  if(SHARDWISE_INSTALL)
    install(TARGETS ${target} EXPORT ${target})
    install(DIRECTORY include/ TYPE INCLUDE)
    # The dot keeps the file of kernels from loading those of kernels-mpi as its configurations.
    install(EXPORT ${target} FILE ${name}.targets.cmake NAMESPACE shardwise:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/shardwise)
  endif()
endfunction()

# shardwise_add_program(NAME SOURCES...) makes bin/NAME.
function(shardwise_add_program name)
  add_executable(${name} ${ARGN})
  shardwise_configure_target(${name})
endfunction()

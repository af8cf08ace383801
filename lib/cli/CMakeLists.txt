find_package(CLI11 2.1 REQUIRED)

# What every command shares: arguments, reading queries, and writing answers and files.
file(GLOB framework_sources CONFIGURE_DEPENDS src/framework/*.cpp)
add_library(shardwise-cli-framework STATIC ${framework_sources})
shardwise_configure_target(shardwise-cli-framework)
target_include_directories(shardwise-cli-framework PUBLIC src)
target_compile_definitions(shardwise-cli-framework PRIVATE SHARDWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(
  shardwise-cli-framework
  PUBLIC shardwise::report
  PRIVATE CLI11::CLI11)
shardwise_compile_target_quickly(shardwise-cli-framework)
shardwise_compile_together(shardwise-cli-framework all ${framework_sources})

shardwise_add_program(shardwise src/main.cpp)
shardwise_compile_target_quickly(shardwise)
shardwise_compile_together(shardwise all src/main.cpp)
target_link_libraries(shardwise PRIVATE shardwise-cli-framework)

foreach(component op-attrs reference targets onnx planner)
  if(TARGET shardwise::${component})
    file(GLOB sources CONFIGURE_DEPENDS src/${component}/*.cpp)
    target_sources(shardwise PRIVATE ${sources})
    shardwise_compile_together(shardwise all ${sources})
    target_link_libraries(shardwise PRIVATE shardwise::${component} $<TARGET_NAME_IF_EXISTS:shardwise::report-${component}>)
    string(MAKE_C_IDENTIFIER ${component} name)
    string(TOUPPER ${name} name)
    target_compile_definitions(shardwise PRIVATE SHARDWISE_HAS_${name})
  endif()
endforeach()

if(TARGET shardwise::kernels)
  add_subdirectory(src/kernels)
  target_link_libraries(shardwise PRIVATE shardwise-cli-kernels)
  target_compile_definitions(shardwise PRIVATE SHARDWISE_HAS_KERNELS)
endif()

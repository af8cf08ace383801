shardwise_add_commands(kernels job_arguments.cpp run.cpp)
if(TARGET shardwise::kernels-cuda)
  target_link_libraries(shardwise-cli-kernels PRIVATE shardwise::kernels-cuda)
  target_compile_definitions(shardwise-cli-kernels PRIVATE SHARDWISE_HAS_CUDA)
endif()

# A program of its own, so that `shardwise` never loads MPI.
if(TARGET shardwise::kernels-mpi)
  shardwise_add_program(shardwise-mpi mpi_main.cpp)
  shardwise_compile_quickly(mpi_main.cpp)
  target_link_libraries(shardwise-mpi PRIVATE shardwise-cli-kernels shardwise::kernels-mpi)
endif()

shardwise_add_test(kernels shardwise::kernels)

find_package(Threads REQUIRED)
shardwise_add_test(op-attrs Threads::Threads)

shardwise_add_commands(reference verify.cpp)

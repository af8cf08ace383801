shardwise_add_commands(targets lower.cpp)

shardwise_add_test(testing)

shardwise_add_test(report shardwise::report)

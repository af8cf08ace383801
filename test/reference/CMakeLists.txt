shardwise_add_test(reference shardwise::reference)

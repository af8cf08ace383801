shardwise_add_test(targets-mlir test-targets-helpers)
set_tests_properties(targets-mlir PROPERTIES SKIP_RETURN_CODE 77)

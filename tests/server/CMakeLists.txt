fenc_test(server_test
  SOURCES admission_test.cc request_message_test.cc truncation_marker_test.cc
  USES fenc_test_support fenc_grpc_server fenc_proto)

# All the tests of code that uses threads. They are apart so that a build for ThreadSanitizer needs
# no gRPC.
fenc_test(threads_test
  SOURCES ../engine/busy_clock_test.cc ../engine/executor_test.cc ../engine/range_pool_test.cc
    fair_queue_test.cc scheduler_test.cc watchdog_test.cc
  USES fenc_test_support fenc_serving)

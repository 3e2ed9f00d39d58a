fenc_test(server_test
  SOURCES admission_test.cc fusion_test.cc image_test.cc layout_test.cc parse_model_test.cc
    pooling_test.cc request_message_test.cc row_wise_test.cc settings_test.cc truncation_marker_test.cc
    warm_up_test.cc watchdog_test.cc
  USES fenc_test_support fenc_rpc fenc_proto ONNX::onnx_proto)

# Apart, so that a build for ThreadSanitizer needs neither gRPC nor ONNX.
fenc_test(threads_test
  SOURCES executor_test.cc fair_queue_test.cc range_pool_test.cc scheduler_test.cc
  USES fenc_test_support fenc_batching)

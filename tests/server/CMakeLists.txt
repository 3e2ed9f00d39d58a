fenc_test(server_test
  SOURCES executor_test.cc fusion_test.cc image_test.cc layout_test.cc parse_model_test.cc
    pooling_test.cc range_pool_test.cc scheduler_test.cc settings_test.cc
  USES fenc_test_support fenc_models onnx_proto)

fenc_test(engine_test
  SOURCES convolution_test.cc engine_test.cc fusion_test.cc gpu_jpeg_test.cc image_test.cc
    layout_test.cc parse_model_test.cc pooling_test.cc resample_test.cc row_wise_test.cc
    settings_test.cc several_outputs_test.cc tile_filter_test.cc
  USES fenc_test_support ONNX::onnx_proto ${jpeg_LINK_LIBRARIES})

fenc_library(fenc_test_support
  SOURCES fake_backend.cc graph_builder.cc graph_test.cc target_test.cc
  PUBLIC fenc_engine GTest::gmock
  PRIVATE hwy::hwy)

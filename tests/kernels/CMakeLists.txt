fenc_test(kernels_test
  SOURCES half_test.cc lookup_test.cc map_test.cc table_test.cc
  USES fenc_test_support)

fenc_test(base_test SOURCES container_limits_test.cc USES fenc_base)

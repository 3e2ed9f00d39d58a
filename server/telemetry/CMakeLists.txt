fenc_library(fenc_telemetry
  SOURCES memory_metrics.cc metrics.cc metrics_server.cc model_metrics.cc
  PUBLIC fenc_serving prometheus-cpp::core
  PRIVATE prometheus-cpp::pull)
fenc_compile_quickly(fenc_telemetry memory_metrics.cc metrics.cc metrics_server.cc)

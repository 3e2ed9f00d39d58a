fenc_library(fenc_metrics
  SOURCES memory_metrics.cc metrics.cc metrics_server.cc model_metrics.cc
  PUBLIC fenc_rpc prometheus-cpp::core
  PRIVATE prometheus-cpp::pull)
fenc_compile_quickly(fenc_metrics memory_metrics.cc metrics.cc metrics_server.cc)

fenc_library(fenc_telemetry
  SOURCES memory_metrics.cc metrics.cc metrics_server.cc model_metrics.cc traces.cc
  PUBLIC fenc_serving prometheus-cpp::core
  PRIVATE opentelemetry-cpp::otlp_grpc_exporter opentelemetry-cpp::otlp_http_exporter
    opentelemetry-cpp::trace prometheus-cpp::pull spdlog::spdlog)
target_compile_definitions(fenc_telemetry PRIVATE FENC_VERSION="${PROJECT_VERSION}")
fenc_compile_quickly(fenc_telemetry memory_metrics.cc metrics.cc metrics_server.cc)

fenc_library(fenc_telemetry
  SOURCES metrics.cc metrics_server.cc model_metrics.cc resource_metrics.cc traces.cc
  PUBLIC fenc_serving prometheus-cpp::core
  PRIVATE absl::random_random opentelemetry-cpp::otlp_grpc_exporter
    opentelemetry-cpp::otlp_http_exporter opentelemetry-cpp::trace prometheus-cpp::pull spdlog::spdlog)
target_compile_definitions(fenc_telemetry PRIVATE FENC_VERSION="${PROJECT_VERSION}")
fenc_compile_quickly(fenc_telemetry metrics.cc metrics_server.cc resource_metrics.cc)

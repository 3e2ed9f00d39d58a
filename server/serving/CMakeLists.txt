fenc_library(fenc_serving
  SOURCES admission.cc bus_error_guard.cc certificates.cc health.cc inference.cc
    listen_address.cc listener_parts.cc region.cc regions.cc request_reader.cc response.cc
    secret_file.cc secrets.cc shared_range.cc tokens.cc truncation_marker.cc
  PUBLIC fenc_models
  PRIVATE absl::cleanup OpenSSL::SSL spdlog::spdlog)
fenc_compile_quickly(fenc_serving certificates.cc health.cc listen_address.cc listener_parts.cc
  region.cc regions.cc secrets.cc)

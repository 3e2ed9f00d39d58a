fenc_library(fenc_serving
  SOURCES admission.cc bus_error_guard.cc health.cc inference.cc listen_address.cc region.cc
    regions.cc request_reader.cc response.cc secret_file.cc shared_range.cc tokens.cc
    truncation_marker.cc
  PUBLIC fenc_models
  PRIVATE absl::cleanup OpenSSL::Crypto spdlog::spdlog)
fenc_compile_quickly(fenc_serving health.cc listen_address.cc region.cc regions.cc)

fenc_library(fenc_rpc
  SOURCES admission.cc bus_error_guard.cc connections.cc contents.cc decode.cc health.cc
    health_service.cc infer_call.cc infer_stream.cc listen_address.cc message_census.cc metadata.cc
    open_calls.cc region.cc regions.cc reply.cc request_message.cc rpc_server.cc secret_file.cc
    service.cc shared_range.cc socket_wait.cc tls.cc tokens.cc transport.cc truncation_marker.cc
    unix_socket.cc
  PUBLIC fenc_models
  PRIVATE fenc_grpc absl::cleanup nlohmann_json::nlohmann_json OpenSSL::SSL spdlog::spdlog)
target_compile_definitions(fenc_rpc PRIVATE FENC_VERSION="${PROJECT_VERSION}")
target_link_libraries(fenc_rpc PRIVATE gRPC::grpc++_reflection)
fenc_compile_quickly(fenc_rpc connections.cc health.cc health_service.cc listen_address.cc
  metadata.cc region.cc regions.cc rpc_server.cc service.cc tls.cc unix_socket.cc)

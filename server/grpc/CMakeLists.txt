fenc_library(fenc_grpc_server
  SOURCES connections.cc contents.cc decode.cc health_service.cc infer_call.cc infer_stream.cc
    message_counts.cc open_calls.cc reply.cc request_message.cc rpc_server.cc
    service.cc socket_wait.cc tls.cc transport.cc unix_socket.cc
  PUBLIC fenc_protocol
  PRIVATE fenc_grpc absl::cleanup gRPC::grpc++_reflection nlohmann_json::nlohmann_json
    spdlog::spdlog)
fenc_compile_quickly(fenc_grpc_server connections.cc health_service.cc rpc_server.cc
  service.cc tls.cc unix_socket.cc)

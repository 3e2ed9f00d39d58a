fenc_library(fenc_rpc
  SOURCES contents.cc decode.cc infer_call.cc listen_address.cc metadata.cc rpc_server.cc
    service.cc
  PUBLIC fenc_models
  PRIVATE fenc_grpc absl::cleanup spdlog::spdlog)
target_compile_definitions(fenc_rpc PRIVATE FENC_VERSION="${PROJECT_VERSION}")
target_link_libraries(fenc_rpc PRIVATE gRPC::grpc++_reflection)

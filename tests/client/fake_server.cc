#include "tests/client/fake_server.h"

#include <mutex>
#include <set>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <google/protobuf/text_format.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>

#include "proto/inference.grpc.pb.h"

namespace fenc::client {

InferRequest EchoRequest(int value) {
  return {.model = {"echo"},
          .inputs = {Tensor::FromValues<int32_t>("x", {1}, {value}).value()},
          .id = absl::StrCat(value)};
}

int EchoedValue(const absl::StatusOr<InferResult>& result) {
  return result.value().Output("x").value().Values<int32_t>().value()[0];
}

class FakeServer::Service : public inference::GRPCInferenceService::Service {
 public:
  explicit Service(const FakeServer& owner) : owner_(owner) {}

  grpc::Status ServerLive(grpc::ServerContext*, const inference::ServerLiveRequest*,
                          inference::ServerLiveResponse* response) override {
    response->set_live(true);
    return grpc::Status::OK;
  }

  grpc::Status ServerReady(grpc::ServerContext*, const inference::ServerReadyRequest*,
                           inference::ServerReadyResponse*) override {
    return grpc::Status::OK;
  }

  grpc::Status ModelReady(grpc::ServerContext*, const inference::ModelReadyRequest* request,
                          inference::ModelReadyResponse* response) override {
    response->set_ready(IsEcho(*request));
    return grpc::Status::OK;
  }

  grpc::Status RepositoryIndex(grpc::ServerContext*, const inference::RepositoryIndexRequest*,
                               inference::RepositoryIndexResponse* response) override {
    *response = index;
    return grpc::Status::OK;
  }

  grpc::Status ModelMetadata(grpc::ServerContext*, const inference::ModelMetadataRequest* request,
                             inference::ModelMetadataResponse* response) override {
    if (!IsEcho(*request)) return {grpc::StatusCode::NOT_FOUND, "no such model"};
    *response = metadata;
    return grpc::Status::OK;
  }

  grpc::Status ModelInfer(grpc::ServerContext* context, const inference::ModelInferRequest* request,
                          inference::ModelInferResponse* response) override {
    {
      const std::lock_guard lock(mutex);
      requests.push_back(*request);
      peers.insert(context->peer());
      const auto& headers = context->client_metadata();
      const auto header = headers.find("authorization");
      authorization =
          header == headers.end() ? "" : std::string(header->second.begin(), header->second.end());
    }
    response->set_model_name(request->model_name());
    response->set_model_version("1");
    response->set_id(request->id());
    int raw_slot = 0;
    for (const auto& input : request->inputs()) {
      auto& output = *response->add_outputs();
      output.set_name(input.name());
      output.set_datatype(input.datatype());
      *output.mutable_shape() = input.shape();
      const bool shared = input.parameters().contains("shared_memory_region");
      response->add_raw_output_contents(shared ? "" : request->raw_input_contents(raw_slot++));
    }
    if (!owner_.on_infer) return grpc::Status::OK;
    const absl::Status status = owner_.on_infer(*request, *response);
    return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
  }

  grpc::Status ModelStreamInfer(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<inference::ModelStreamInferResponse, inference::ModelInferRequest>*
          stream) override {
    for (inference::ModelInferRequest request; stream->Read(&request);) {
      inference::ModelStreamInferResponse reply;
      const grpc::Status status = ModelInfer(context, &request, reply.mutable_infer_response());
      reply.set_error_message(status.error_message());
      for (int i = 0; i < owner_.copies_of_stream_replies; ++i) stream->Write(reply);
    }
    return grpc::Status::OK;
  }

  grpc::Status ModelStatistics(grpc::ServerContext*,
                               const inference::ModelStatisticsRequest* request,
                               inference::ModelStatisticsResponse* response) override {
    if (!request->name().empty() && !IsEcho(*request))
      return {grpc::StatusCode::NOT_FOUND, "no such model"};
    *response = statistics;
    return grpc::Status::OK;
  }

  grpc::Status SystemSharedMemoryRegister(
      grpc::ServerContext*, const inference::SystemSharedMemoryRegisterRequest* request,
      inference::SystemSharedMemoryRegisterResponse*) override {
    auto& region = (*system_regions_.mutable_regions())[request->name()];
    region.set_key(request->key());
    region.set_offset(request->offset());
    region.set_byte_size(request->byte_size());
    return grpc::Status::OK;
  }

  grpc::Status CudaSharedMemoryRegister(grpc::ServerContext*,
                                        const inference::CudaSharedMemoryRegisterRequest* request,
                                        inference::CudaSharedMemoryRegisterResponse*) override {
    auto& region = (*cuda_regions_.mutable_regions())[request->name()];
    region.set_device_id(request->device_id());
    region.set_byte_size(request->byte_size());
    cuda_handle = request->raw_handle();
    return grpc::Status::OK;
  }

  grpc::Status SystemSharedMemoryUnregister(
      grpc::ServerContext*, const inference::SystemSharedMemoryUnregisterRequest* request,
      inference::SystemSharedMemoryUnregisterResponse*) override {
    system_regions_.mutable_regions()->erase(request->name());
    return grpc::Status::OK;
  }

  grpc::Status SystemSharedMemoryStatus(
      grpc::ServerContext*, const inference::SystemSharedMemoryStatusRequest*,
      inference::SystemSharedMemoryStatusResponse* response) override {
    *response = system_regions_;
    return grpc::Status::OK;
  }

  grpc::Status CudaSharedMemoryUnregister(
      grpc::ServerContext*, const inference::CudaSharedMemoryUnregisterRequest* request,
      inference::CudaSharedMemoryUnregisterResponse*) override {
    cuda_regions_.mutable_regions()->erase(request->name());
    return grpc::Status::OK;
  }

  grpc::Status CudaSharedMemoryStatus(
      grpc::ServerContext*, const inference::CudaSharedMemoryStatusRequest*,
      inference::CudaSharedMemoryStatusResponse* response) override {
    *response = cuda_regions_;
    return grpc::Status::OK;
  }

  inference::RepositoryIndexResponse index;
  inference::ModelMetadataResponse metadata;
  inference::ModelStatisticsResponse statistics;
  std::string cuda_handle;
  std::mutex mutex;  // For the next three.
  std::string authorization;
  std::vector<inference::ModelInferRequest> requests;
  std::set<std::string> peers;
  std::unique_ptr<grpc::Server> server;

 private:
  template <typename Request>
  static bool IsEcho(const Request& request) {
    return request.name() == "echo" && (request.version().empty() || request.version() == "1");
  }

  const FakeServer& owner_;
  inference::SystemSharedMemoryStatusResponse system_regions_;
  inference::CudaSharedMemoryStatusResponse cuda_regions_;
};

FakeServer::FakeServer(std::string address) : address_(std::move(address)) { Start(); }

void FakeServer::Start() {
  service_ = std::make_unique<Service>(*this);
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address_, grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(-1);
  builder.RegisterService(service_.get());
  service_->server = builder.BuildAndStart();
  if (address_.ends_with(":0")) address_ = absl::StrCat(absl::StripSuffix(address_, "0"), port);
}

FakeServer::~FakeServer() { Stop(); }

void FakeServer::Stop(absl::Duration grace) {
  if (service_->server) service_->server->Shutdown(absl::ToChronoTime(absl::Now() + grace));
  service_->server.reset();
}

std::vector<inference::ModelInferRequest> FakeServer::Requests() const {
  const std::lock_guard lock(service_->mutex);
  return service_->requests;
}

size_t FakeServer::ConnectionCount() const {
  const std::lock_guard lock(service_->mutex);
  return service_->peers.size();
}

std::string FakeServer::LastCudaHandle() const { return service_->cuda_handle; }

std::string FakeServer::LastAuthorization() const {
  const std::lock_guard lock(service_->mutex);
  return service_->authorization;
}

void FakeServer::SetStatistics(const std::string& text) {
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &service_->statistics));
}

void FakeServer::SetIndex(const std::string& text) {
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &service_->index));
}

void FakeServer::SetMetadata(const std::string& text) {
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &service_->metadata));
}

}  // namespace fenc::client

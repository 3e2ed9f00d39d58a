#include "tests/client/fake_server.h"

#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "gtest/gtest.h"
#include "proto/inference.grpc.pb.h"

namespace fenc::client {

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

  grpc::Status ModelInfer(grpc::ServerContext*, const inference::ModelInferRequest* request,
                          inference::ModelInferResponse* response) override {
    response->set_model_name(request->model_name());
    response->set_model_version("1");
    response->set_id(request->id());
    for (const auto& input : request->inputs()) {
      auto& output = *response->add_outputs();
      output.set_name(input.name());
      output.set_datatype(input.datatype());
      *output.mutable_shape() = input.shape();
    }
    *response->mutable_raw_output_contents() = request->raw_input_contents();
    if (!owner_.on_infer) return grpc::Status::OK;
    const absl::Status status = owner_.on_infer(*request, *response);
    return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
  }

  inference::RepositoryIndexResponse index;
  inference::ModelMetadataResponse metadata;
  std::unique_ptr<grpc::Server> server;

 private:
  template <typename Request>
  static bool IsEcho(const Request& request) {
    return request.name() == "echo" && (request.version().empty() || request.version() == "1");
  }

  const FakeServer& owner_;
};

FakeServer::FakeServer() : service_(std::make_unique<Service>(*this)) {
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(-1);
  builder.RegisterService(service_.get());
  service_->server = builder.BuildAndStart();
  address_ = absl::StrCat("127.0.0.1:", port);
}

FakeServer::~FakeServer() { Stop(); }

void FakeServer::Stop() { service_->server.reset(); }

void FakeServer::SetIndex(const std::string& text) {
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &service_->index));
}

void FakeServer::SetMetadata(const std::string& text) {
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &service_->metadata));
}

}  // namespace fenc::client

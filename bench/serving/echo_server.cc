// The most that gRPC can do for a model: a server that parses each request and computes nothing.
//
//   fenc-echo-server METADATA_FILE...
//
// Each file holds one serialized ModelMetadataResponse. A reply has that model's outputs, with the
// request's number of rows, filled with zeros. The server prints its loopback address, and stops
// when its standard input ends.

#include <fstream>
#include <iostream>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "proto/inference.grpc.pb.h"
#include "server/grpc/channel_settings.h"
#include "server/serving/admission.h"

namespace fenc::bench {
namespace {

using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;
using Metadata = inference::ModelMetadataResponse;
using Stubs = inference::GRPCInferenceService;

constexpr int64_t kMaxReplyBytes = 1 << 30;

struct Model {
  Metadata metadata;
  std::vector<int64_t> output_row_bytes;
};

// A numeric datatype's name ends with its number of bits. Only the first dimension may be free.
int64_t RowBytes(const Metadata::TensorMetadata& tensor) {
  const std::string& datatype = tensor.datatype();
  int64_t bytes = std::stoi(datatype.substr(datatype.find_first_of("1368"))) / 8;
  for (int axis = 1; axis < tensor.shape_size(); ++axis) bytes *= tensor.shape(axis);
  return bytes;
}

Reactor* Reply(Context* context, const grpc::Status& status) {
  Reactor* reactor = context->DefaultReactor();
  reactor->Finish(status);
  return reactor;
}

class EchoService final : public Stubs::WithCallbackMethod_ModelMetadata<
                              Stubs::WithCallbackMethod_ModelInfer<Stubs::Service>> {
 public:
  void Add(const Metadata& metadata) {
    Model& model = models_[metadata.name()];
    model.metadata = metadata;
    for (const auto& output : metadata.outputs())
      model.output_row_bytes.push_back(RowBytes(output));
  }

  Reactor* ModelMetadata(Context* context, const inference::ModelMetadataRequest* request,
                         Metadata* response) override {
    const auto found = models_.find(request->name());
    if (found == models_.end()) return Reply(context, {grpc::NOT_FOUND, "no such model"});
    *response = found->second.metadata;
    return Reply(context, grpc::Status::OK);
  }

  Reactor* ModelInfer(Context* context, const inference::ModelInferRequest* request,
                      inference::ModelInferResponse* response) override {
    const auto found = models_.find(request->model_name());
    if (found == models_.end()) return Reply(context, {grpc::NOT_FOUND, "no such model"});
    return Reply(context, Answer(found->second, *request, *response));
  }

 private:
  static grpc::Status Answer(const Model& model, const inference::ModelInferRequest& request,
                             inference::ModelInferResponse& response) {
    if (request.inputs().empty() || request.inputs(0).shape().empty()) {
      return {grpc::INVALID_ARGUMENT, "the first input has no rows"};
    }
    const int64_t rows = request.inputs(0).shape(0);
    response.set_model_name(model.metadata.name());
    response.set_model_version(model.metadata.versions(0));
    response.set_id(request.id());
    for (int i = 0; i < model.metadata.outputs_size(); ++i) {
      if (rows < 0 || rows > kMaxReplyBytes / model.output_row_bytes[i]) {
        return {grpc::INVALID_ARGUMENT, "the number of rows is out of range"};
      }
      const Metadata::TensorMetadata& port = model.metadata.outputs(i);
      auto& output = *response.add_outputs();
      output.set_name(port.name());
      output.set_datatype(port.datatype());
      *output.mutable_shape() = port.shape();
      output.set_shape(0, rows);
      response.add_raw_output_contents()->resize(rows * model.output_row_bytes[i]);
    }
    return grpc::Status::OK;
  }

  absl::flat_hash_map<std::string, Model> models_;
};

int Main(int argc, char** argv) {
  EchoService service;
  for (int i = 1; i < argc; ++i) {
    std::ifstream file(argv[i], std::ios::binary);
    Metadata metadata;
    if (!file || !metadata.ParseFromIstream(&file) || metadata.versions().empty()) {
      std::cerr << argv[i] << " is not the ModelMetadataResponse of a loaded model\n";
      return 2;
    }
    service.Add(metadata);
  }

  int port = 0;
  grpc::ServerBuilder builder;
  ConfigureChannels(RequestLimits::kUsualRequest, builder);
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return 1;
  std::cout << "127.0.0.1:" << port << '\n' << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  server->Shutdown();
  return 0;
}

}  // namespace
}  // namespace fenc::bench

int main(int argc, char** argv) { return fenc::bench::Main(argc, argv); }

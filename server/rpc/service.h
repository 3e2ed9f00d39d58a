// The Open Inference Protocol's calls.
#pragma once

#include <functional>
#include <memory>

#include "server/rpc/infer_call.h"
#include "server/rpc/open_streams.h"

namespace grpc {
class Service;
}

namespace fenc {

struct ServiceParts {
  InferParts infer;
  OpenStreams& streams;
  bool allow_model_control = false;
  std::function<bool()> is_ready;
  std::function<void()> models_changed;
};

std::unique_ptr<grpc::Service> MakeInferenceService(ServiceParts parts);

}  // namespace fenc

// The Open Inference Protocol's calls.
#pragma once

#include <memory>

#include "server/rpc/health.h"
#include "server/rpc/infer_parts.h"
#include "server/rpc/open_streams.h"
#include "server/rpc/tokens.h"

namespace grpc {
class Service;
}

namespace fenc {

struct ServiceParts {
  InferParts infer;
  OpenStreams& streams;
  Health& health;
  const Tokens& tokens;
  bool allow_model_control = false;
};

std::unique_ptr<grpc::Service> MakeInferenceService(const ServiceParts& parts);

}  // namespace fenc

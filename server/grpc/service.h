// The Open Inference Protocol's calls.
#pragma once

#include <memory>

#include "server/grpc/open_streams.h"
#include "server/serving/health.h"
#include "server/serving/infer_parts.h"
#include "server/serving/tokens.h"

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

// gRPC's health-checking protocol. The service that gRPC ships never ends a Watch.
#pragma once

#include <memory>

#include "server/serving/health.h"

namespace grpc {
class Service;
}

namespace fenc {

std::unique_ptr<grpc::Service> MakeHealthService(Health& health);

}  // namespace fenc

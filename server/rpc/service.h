// The Open Inference Protocol's calls.
#pragma once

#include <functional>
#include <memory>

#include "server/batching/scheduler.h"
#include "server/models/observer.h"
#include "server/models/repository.h"

namespace grpc {
class Service;
}

namespace fenc {

struct ServiceParts {
  Repository& repository;
  Scheduler& scheduler;
  ServerObserver& observer;
  int64_t max_request_bytes = 0;
  bool allow_model_control = false;
  std::function<bool()> is_ready;
  std::function<void()> models_changed;
};

std::unique_ptr<grpc::Service> MakeInferenceService(ServiceParts parts);

}  // namespace fenc

// One ModelInfer call, from its arrival to its reply.
#pragma once

#include <functional>
#include <memory>

#include <absl/status/status.h>

#include "proto/inference.pb.h"
#include "server/batching/scheduler.h"
#include "server/models/model.h"

namespace fenc {

// The transport's side of a call. The messages must stay alive until `finish` is called.
struct InferCall {
  const inference::ModelInferRequest* request = nullptr;
  inference::ModelInferResponse* response = nullptr;
  int64_t max_request_bytes = 0;
  // An error once the client has gone or its deadline has passed.
  std::function<absl::Status()> check_wanted;
  // Called exactly once, on any thread.
  std::function<void(const absl::Status&)> finish;
};

void StartInfer(InferCall call, std::shared_ptr<const Model> model, Scheduler& scheduler);

}  // namespace fenc

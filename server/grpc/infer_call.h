// Hands an inference that came by gRPC, alone or on a stream, to the serving core.
#pragma once

#include <memory>

#include <absl/status/status.h>

#include "server/grpc/reply.h"
#include "server/serving/infer_parts.h"

namespace fenc {

// A unary call, or one message of a stream.
class InferCall {
 public:
  InferCall(Clock::time_point arrival, Clock::time_point deadline)
      : arrival_(arrival), deadline_(deadline) {}
  virtual ~InferCall() = default;

  Clock::time_point arrival() const { return arrival_; }
  Clock::time_point deadline() const { return deadline_; }  // The clock's maximum if it has none.

  // The serialised request. Its bytes live as long as this does.
  virtual Pieces Fragments() const = 0;

  virtual bool IsCancelled() const = 0;
  virtual CallerTrace trace() const = 0;

  // Called exactly once, on any thread. After an error, only the reply's id is of use.
  virtual void Finish(const absl::Status& status, Reply& reply) = 0;

 private:
  const Clock::time_point arrival_;
  const Clock::time_point deadline_;
};

void StartInfer(std::unique_ptr<InferCall> call, const InferParts& parts);

}  // namespace fenc

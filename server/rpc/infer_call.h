// One inference, from its arrival to its reply, by whichever call it came.
#pragma once

#include <memory>

#include <absl/status/status.h>

#include "server/rpc/infer_parts.h"
#include "server/rpc/reply.h"

namespace fenc {

// The transport's side of an inference.
class InferCall {
 public:
  virtual ~InferCall() = default;

  // The serialised request. Its bytes live as long as this does.
  virtual Pieces Fragments() const = 0;

  // An error once the client has gone or its deadline has passed.
  virtual absl::Status CheckWanted() const = 0;

  // Called exactly once, on any thread. After an error, only the reply's id is of use.
  virtual void Finish(const absl::Status& status, Reply& reply) = 0;
};

void StartInfer(std::unique_ptr<InferCall> call, const InferParts& parts);

}  // namespace fenc

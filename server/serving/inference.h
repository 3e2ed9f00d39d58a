// One inference, from its arrival to its reply, whatever the transport: finding the model, the
// limits, the deadline, the queue and the statistics.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "server/serving/infer_parts.h"
#include "server/serving/request_reader.h"
#include "server/serving/response.h"

namespace fenc {

struct ModelName {
  const std::string& name;
  const std::string& version;  // Empty for the newest.
};

// The transport's side of an inference. It is asked for the model's name, then for the tensors if
// there is such a model, and is then finished.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual Clock::time_point arrival() const = 0;
  virtual Clock::time_point deadline() const = 0;  // The clock's maximum if it has none.
  virtual bool IsCancelled() const = 0;
  virtual CallerTrace trace() const = 0;

  // The names live as long as this does.
  virtual absl::StatusOr<ModelName> ReadModelName() = 0;

  // Tells the reader of each wanted output, and then of each input. The inputs' bytes must live as
  // long as this does.
  virtual absl::Status Read(RequestReader& reader) = 0;

  // The memory that the message, and what has been parsed of it so far, takes.
  virtual int64_t message_bytes() const = 0;

  // Lays the reply out, if there has been no error.
  virtual absl::Status Encode(Response& response) = 0;

  // Called exactly once, on any thread. After an error, the response has only its holds.
  virtual void Finish(const absl::Status& status, Response& response) = 0;
};

void StartInference(std::unique_ptr<Exchange> exchange, const InferParts& parts);

}  // namespace fenc

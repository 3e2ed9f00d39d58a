// Checks an inference request against its model, and finds its tensors' bytes.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "server/grpc/request_message.h"
#include "server/models/served_model.h"
#include "server/serving/shared_range.h"

namespace fenc {

// The request's parameter that asks for the model's fingerprint, and the reply's that has it.
inline constexpr const char* kFingerprint = "fenc.fingerprint";

// What a Request's tensors point into, besides the message; and what only its reply needs.
struct Decoded {
  std::vector<HostBuffer> buffers;  // Strings, narrowed contents, and copies of shared memory.
  std::vector<SharedRange> shared_inputs;
  std::vector<std::optional<SharedRange>> shared_outputs;  // For each that is wanted.
  int64_t bytes = 0;  // Of the inputs that are not used in place.
  std::optional<std::chrono::microseconds> queue_timeout;
  bool wants_fingerprint = false;
};

struct DecodeOptions {
  const Regions& regions;
  int64_t max_request_bytes = 0;
  // Asked before each large buffer is allocated, with its size.
  absl::FunctionRef<absl::Status(int64_t bytes)> reserve;
};

// Fills in the request's signature, inputs and outputs.
absl::Status Decode(const RequestMessage& message, const ServedModel& model,
                    const DecodeOptions& options, Request& request, Decoded& decoded);

}  // namespace fenc

// One inference: what is sent and what comes back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "base/tensor.h"
#include "client/model.h"
#include "client/shared_memory.h"

namespace fenc::client {

// Protobuf's ceiling on one request or reply.
inline constexpr size_t kMaxMessageBytes = std::numeric_limits<int32_t>::max();

struct RequestedOutput {
  std::string name;
  std::optional<SharedRange> destination;  // Where the server may write it, instead of the reply.
};

struct InferRequest {
  ModelId model;
  std::vector<Tensor> inputs;
  std::vector<RequestedOutput> outputs;  // Empty asks for all of them.
  std::string id;                        // A label of the caller's, which the reply repeats.
  std::vector<SharedTensor> shared_inputs;
  bool ask_fingerprint = false;  // See InferResult::fingerprint.
  // More inputs, in host memory of the caller's. They are read before Infer or InferAsync returns.
  std::vector<TensorView> borrowed_inputs;
  // Sends the indexed text among those as offsets, for a server that has that extension. Text that
  // has offsets always goes so.
  bool text_as_offsets = false;
};

struct InferResult {
  // The output called `name`, or NOT_FOUND. The copy shares its data.
  absl::StatusOr<Tensor> Output(std::string_view name) const;

  ModelId model;  // With the version that ran.
  std::vector<Tensor> outputs;
  std::string id;
  // Those that had a destination. Each range is cut to the bytes written, except for BYTES.
  std::vector<SharedTensor> shared_outputs;
  // If it was asked for, and the server is fenc: a digest of the model that ran. It changes when a
  // version's files are replaced, and is equal on replicas that serve the same files.
  std::string fingerprint;
  int64_t update = 0;  // Likewise: the number of the last update that its tables had.
};

// Called once, on the library's one background thread: it must not wait for another result.
using InferCallback = std::function<void(absl::StatusOr<InferResult>)>;

}  // namespace fenc::client

// A checked request, as the queue and the workers see it.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "engine/call.h"
#include "engine/runtime/executor.h"
#include "server/batching/first_axes.h"

namespace fenc {

using Clock = std::chrono::steady_clock;

// Bytes in the order and the fragments that they arrived in.
using Pieces = absl::InlinedVector<std::string_view, 1>;

void Gather(const Pieces& pieces, void* to);
int64_t SizeOf(const Pieces& pieces);

inline bool HasRows(const TensorType& type, int64_t rows) {
  return !type.shape.empty() && type.shape[0] == rows;
}

// A tensor that steps read or write where its client has put it.
struct InPlace {
  std::byte* data = nullptr;
  Memory memory = Memory::kPageable;
};

struct RequestInput {
  Pieces pieces;
  std::optional<InPlace> in_place;  // Instead of the pieces.
};

struct Completion {
  Outcome outcome;
  std::vector<HostBuffer> outputs;  // Empty for those that were written in place.

  // As far as the request got.
  std::optional<Clock::time_point> started;
  std::optional<Clock::time_point> gathered;
  std::optional<Clock::time_point> computed;

  // Of the requests that ran together, the first alone has this, and the unknown keys of them all.
  std::optional<int64_t> batch_rows;
};

class Request {
 public:
  virtual ~Request() = default;

  // An error, such as an expired deadline, drops the request. It never turns back to OK.
  virtual absl::Status CheckWanted() const = 0;

  // As a Supervisor's two, for work that began at `started`.
  virtual absl::Status CheckRunning(Clock::time_point /*started*/) const {
    return absl::OkStatus();
  }
  virtual absl::Status HoldWorkingMemory(int64_t /*total_bytes*/) { return absl::OkStatus(); }

  // Called exactly once, whatever happens.
  virtual void Complete(Completion completion) = 0;

  // Takes the call that was made from `inputs` and `outputs`, and sets the members at the end.
  void SetCall(Call checked);
  const Call& call() const { return *call_; }

  // Where each tensor is: in its own place, or else in one of these memories.
  Memories MemoriesWith(Memory of_inputs, Memory of_outputs) const;

  // Whether the two can run as one.
  bool MergesWith(const Request& other) const;

  std::vector<RequestInput> inputs;             // In the plan's order.
  std::vector<std::optional<InPlace>> outputs;  // Those wanted.

  Clock::duration waited{};  // Before the transport handed it over.
  // When the reply should be ready, which is somewhat before its client stops waiting.
  Clock::time_point ready_by = Clock::time_point::max();

  int64_t input_bytes = 0;  // Of the tensors that are not in place.
  int64_t output_bytes = 0;
  int64_t rows = 1;  // Unless the model is row-wise.
  bool mergeable = false;
  FirstAxes lengths;  // If it is.

 private:
  std::optional<Call> call_;
};

using Batch = std::vector<std::unique_ptr<Request>>;

}  // namespace fenc

// Makes a Request from the tensors that a codec finds in its message, within the server's limits.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "engine/call_builder.h"
#include "server/models/served_model.h"
#include "server/serving/shared_range.h"

namespace fenc {

// What a Request's tensors point into, besides the message; and what only its reply needs.
struct Decoded {
  // From the protocol's parameter `timeout`.
  absl::Status SetQueueTimeout(int64_t microseconds);

  std::vector<HostBuffer> buffers;  // Strings, narrowed contents, and copies of shared memory.
  std::vector<SharedRange> shared_inputs;
  std::vector<std::optional<SharedRange>> shared_outputs;  // For each that is wanted.
  int64_t bytes = 0;  // Of the inputs that are not used in place.
  std::optional<std::chrono::microseconds> queue_timeout;
  bool wants_fingerprint = false;
};

struct ReadOptions {
  const Regions& regions;
  int64_t max_request_bytes = 0;
  // Asked before each large buffer is allocated, with its size.
  absl::FunctionRef<absl::Status(int64_t bytes)> reserve;
  int64_t max_request_pixels = INT64_MAX;
};

// A codec adds the outputs first. Then it adds each input, and gives its data in one of three ways.
class RequestReader {
 public:
  RequestReader(const ServedModel& model, const ReadOptions& options, Request& request,
                Decoded& decoded);

  const ServedModel& model() const { return model_; }
  const ReadOptions& options() const { return options_; }
  Decoded& decoded() { return decoded_; }

  // Before an allocation. Small ones are counted with the rest, when the request is admitted.
  absl::Status Reserve(int64_t bytes) const;

  absl::Status AddOutput(std::string_view name, std::optional<SharedRange> range);

  // `datatype` is in the protocol's spelling.
  absl::StatusOr<CallInput> AddInput(std::string_view name, std::string_view datatype,
                                     std::span<const int64_t> shape);

  // The errors of these three do not name the input.
  // The first is in TensorView's layout, or for text with `as_offsets` in that of text_offsets.h.
  absl::Status SetRaw(const CallInput& input, const Pieces& bytes, bool as_offsets = false);
  absl::Status SetShared(const CallInput& input, const SharedRange& range, bool as_offsets = false);
  absl::Status SetElements(const CallInput& input, const void* elements);  // As steps read them.

  // Gives the request its call. `max_bytes` limits its intermediates and outputs, beyond the room
  // that it has in shared memory.
  absl::Status Finish(int64_t max_bytes);

 private:
  // Text that has its memory, and waits to be read together with the other inputs'.
  struct RawText {
    absl::Status Index() const;

    CallInput input;
    Pieces pieces;
    HostBuffer texts;
    HostBuffer joined;               // If there are several pieces.
    std::optional<HostBuffer> heap;  // For text that came as offsets.
  };

  absl::Status IndexRawTexts();
  absl::Status SetFiles();
  void Keep(const CallInput& input, Pieces elements);
  absl::Status KeepRaw(const CallInput& input, const Pieces& bytes, int64_t bytes_to_join,
                       bool as_offsets);
  bool AnOutputOverlaps(const SharedRange& range) const;
  absl::Status Count(int64_t bytes);

  const ServedModel& model_;
  const ReadOptions options_;
  Request& request_;
  Decoded& decoded_;
  CallBuilder builder_;
  std::vector<RawText> raw_texts_;
  std::vector<CallInput> file_inputs_;
};

}  // namespace fenc

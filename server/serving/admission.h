// The limits on what one request may ask for, and on what all may hold at once.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>

#include <absl/status/statusor.h>

#include "server/batching/request.h"

namespace fenc {

struct RequestLimits {
  static constexpr int kUsualRequest = 256 << 20;
  // Protobuf cannot send 2 GiB; the margin is for the reply's names and shapes.
  static constexpr int64_t kLargestReply = INT32_MAX - (16 << 20);

  int request_bytes = kUsualRequest;
  int64_t reply_bytes = kLargestReply;
  int64_t request_pixels = int64_t{1} << 30;  // Of its image files.
  int64_t intermediate_bytes = kMaxIntermediateBytes;
  std::chrono::duration<double> work{30};  // On one core, by the cost model.
  int64_t in_flight_bytes = int64_t{8} << 30;
};

// Safe for any number of threads.
class Admission {
 public:
  // Gives its bytes back when the last copy goes, which may be after the Admission has.
  using Hold = std::shared_ptr<const int64_t>;

  explicit Admission(const RequestLimits& limits) : limits_(limits) {}

  const RequestLimits& limits() const { return limits_; }
  int64_t held_bytes() const { return *held_; }
  bool IsCrowded() const { return held_bytes() > limits_.in_flight_bytes / 2; }
  // Whether a request has been refused for what others hold, since this was last asked.
  bool HasRefused() { return refused_.exchange(false); }

  // For a request that is bound, and has had nothing allocated for it but its parsed message.
  absl::StatusOr<Hold> Admit(const Request& request, int64_t message_bytes,
                             std::span<const Hold> own = {});

  absl::Status CheckReply(int64_t bytes) const;
  absl::Status CheckWorkingMemory(int64_t bytes) const;
  absl::Status CheckWork(std::chrono::duration<double> work) const;

  // Beside others, a request may take only half of what is free, so small ones still get in.
  absl::StatusOr<Hold> Reserve(int64_t bytes, std::span<const Hold> own = {});

 private:
  const RequestLimits limits_;
  std::atomic<bool> refused_ = false;
  const std::shared_ptr<std::atomic<int64_t>> held_ = std::make_shared<std::atomic<int64_t>>();
};

}  // namespace fenc

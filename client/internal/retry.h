// Decides whether a failed call is tried again, and when.
//
// gRPC's own retry policy stays within one channel, so it could not move on to another address.
#pragma once

#include <optional>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "client/client.h"

namespace fenc::client::internal {

// `options`, or a single attempt for a request that writes an output over an input in shared
// memory. A first attempt may have run, and a second would then take its outputs for inputs.
RetryOptions RetriesFor(const InferRequest& request, RetryOptions options);

// For one call.
class RetrySchedule {
 public:
  RetrySchedule(const RetryOptions& options, absl::Time deadline);

  absl::Time deadline() const { return deadline_; }

  // How long to wait after an attempt that failed at `now`. Empty if the call should give up.
  std::optional<absl::Duration> NextDelay(const absl::Status& failure, absl::Time now);

 private:
  int attempts_left_;
  absl::Duration backoff_;
  absl::Duration max_backoff_;
  absl::Time deadline_;
};

}  // namespace fenc::client::internal

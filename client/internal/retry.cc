#include "client/internal/retry.h"

#include <algorithm>

#include <absl/random/random.h>

namespace fenc::client::internal {

RetryOptions RetriesFor(const InferRequest& request, RetryOptions options) {
  for (const RequestedOutput& output : request.outputs) {
    if (!output.destination) continue;
    const SharedRange& to = *output.destination;
    for (const SharedTensor& input : request.shared_inputs) {
      const SharedRange& from = input.range;
      if (from.region == to.region && from.offset < to.offset + to.size &&
          to.offset < from.offset + from.size) {
        options.max_attempts = 1;
      }
    }
  }
  return options;
}

RetrySchedule::RetrySchedule(const RetryOptions& options, absl::Time deadline)
    : attempts_left_(options.max_attempts),
      backoff_(options.initial_backoff),
      max_backoff_(options.max_backoff),
      deadline_(deadline) {}

std::optional<absl::Duration> RetrySchedule::NextDelay(const absl::Status& failure,
                                                       absl::Time now) {
  if (!absl::IsUnavailable(failure) || --attempts_left_ <= 0) return std::nullopt;
  // Jitter keeps the clients that lost a server together from coming back together.
  const absl::Duration delay = backoff_ * absl::Uniform(absl::BitGen(), 0.8, 1.2);
  backoff_ = std::min(2 * backoff_, max_backoff_);
  // The failure at hand says more than the timeout would.
  if (now + delay >= deadline_) return std::nullopt;
  return delay;
}

}  // namespace fenc::client::internal

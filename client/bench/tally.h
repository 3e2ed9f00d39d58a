// The outcomes of a benchmark's calls, in constant memory.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <vector>

#include <absl/status/status.h>

namespace fenc::client {

class Tally {
 public:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  void AddSuccess(std::chrono::nanoseconds latency);
  void AddError(const absl::Status& error, Clock::time_point when);
  void Merge(const Tally& other);

  uint64_t successes() const { return successes_; }
  uint64_t errors() const;
  const std::map<absl::StatusCode, uint64_t>& errors_by_code() const { return errors_by_code_; }
  const absl::Status& first_error() const { return first_error_; }

  // Of the successes; zero if there are none.
  Seconds mean() const;
  Seconds max() const { return max_; }
  // The latency that `fraction` of them did not exceed. Never too low, and under 1% too high.
  Seconds Quantile(double fraction) const;

 private:
  void KeepIfFirst(const absl::Status& error, Clock::time_point when);

  std::vector<uint64_t> buckets_;
  uint64_t successes_ = 0;
  Seconds total_{};
  std::chrono::nanoseconds max_{};
  std::map<absl::StatusCode, uint64_t> errors_by_code_;
  absl::Status first_error_;
  Clock::time_point first_error_time_ = Clock::time_point::max();
};

}  // namespace fenc::client

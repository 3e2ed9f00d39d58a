#include "client/bench/tally.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>

namespace fenc::client {
namespace {

// A latency's bucket is given by its magnitude and by this many bits after its leading one.
constexpr int kPrecisionBits = 7;

size_t BucketOf(uint64_t nanoseconds) {
  const uint64_t shift = std::bit_width(nanoseconds >> (kPrecisionBits + 1));
  return (shift << kPrecisionBits) + (nanoseconds >> shift);
}

std::chrono::nanoseconds TopOf(size_t bucket) {
  const uint64_t shift = std::max<uint64_t>(bucket >> kPrecisionBits, 1) - 1;
  return std::chrono::nanoseconds(((bucket - (shift << kPrecisionBits) + 1) << shift) - 1);
}

}  // namespace

void Tally::AddSuccess(std::chrono::nanoseconds latency) {
  const size_t bucket = BucketOf(std::max<int64_t>(latency.count(), 0));
  if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
  ++buckets_[bucket];
  ++successes_;
  total_ += latency;
  max_ = std::max(max_, latency);
}

void Tally::AddError(const absl::Status& error, Clock::time_point when) {
  ++errors_by_code_[error.code()];
  KeepIfFirst(error, when);
}

void Tally::KeepIfFirst(const absl::Status& error, Clock::time_point when) {
  if (when >= first_error_time_) return;
  first_error_ = error;
  first_error_time_ = when;
}

void Tally::Merge(const Tally& other) {
  buckets_.resize(std::max(buckets_.size(), other.buckets_.size()));
  for (size_t i = 0; i < other.buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
  successes_ += other.successes_;
  total_ += other.total_;
  max_ = std::max(max_, other.max_);
  for (const auto& [code, count] : other.errors_by_code_) errors_by_code_[code] += count;
  KeepIfFirst(other.first_error_, other.first_error_time_);
}

uint64_t Tally::errors() const {
  uint64_t total = 0;
  for (const auto& [code, count] : errors_by_code_) total += count;
  return total;
}

Tally::Seconds Tally::mean() const { return total_ / std::max<uint64_t>(successes_, 1); }

Tally::Seconds Tally::Quantile(double fraction) const {
  const auto rank = static_cast<uint64_t>(std::ceil(fraction * static_cast<double>(successes_)));
  uint64_t seen = 0;
  for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    seen += buckets_[bucket];
    if (seen >= rank) return std::min(TopOf(bucket), max_);
  }
  return max_;
}

}  // namespace fenc::client

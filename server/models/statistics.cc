#include "server/models/statistics.h"

#include <bit>

namespace fenc {
namespace {

// Larger batches are counted under the next power of two, so that there are few kinds.
constexpr uint64_t kMaxExactRows = 256;

}  // namespace

void Statistics::ByStage::Add(const RequestReport& report) {
  for (size_t i = 0; i < tallies.size(); ++i) tallies[i].Add(*report.stages[i]);
}

void Statistics::Add(const RequestReport& report) {
  const auto now = std::chrono::system_clock::now();
  const std::lock_guard lock(mutex_);
  totals_.last_request = now;
  if (report.code != absl::StatusCode::kOk) return totals_.failures.Add(report.total);
  totals_.successes.Add(report.total);
  totals_.rows += report.rows;
  totals_.requests.Add(report);
  if (!report.batch_rows) return;
  ++totals_.executions;
  const auto rows = static_cast<uint64_t>(*report.batch_rows);
  totals_.batches[static_cast<int64_t>(rows <= kMaxExactRows ? rows : std::bit_ceil(rows))].Add(
      report);
}

Statistics::Totals Statistics::Read() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace fenc

// The series of one loaded version of a model.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "server/models/observer.h"

namespace fenc {

// fenc_requests_total, for one model and version.
class RequestCounter {
 public:
  RequestCounter(prometheus::Registry& registry, const prometheus::Labels& labels);

  void Count(absl::StatusCode code);

 private:
  prometheus::Counter& CounterFor(absl::StatusCode code);

  prometheus::Family<prometheus::Counter>& family_;
  prometheus::Counter& successes_;
};

// It has a registry of its own, so that its series go when it does.
class ModelMetrics final : public ModelObserver {
 public:
  ModelMetrics(const prometheus::Labels& labels, const Plan& plan);

  void RequestArrived() override;
  void TablesUpdated(int64_t number, std::chrono::system_clock::time_point written) override;
  void RequestFinished(const RequestReport& report) override;

  void AddPending(int64_t requests) { pending_.Increment(static_cast<double>(requests)); }
  std::chrono::steady_clock::time_point last_arrival() const { return last_arrival_; }

  std::vector<prometheus::MetricFamily> Collect();

 private:
  struct TableCounters {
    prometheus::Counter* keys;
    prometheus::Counter* misses;
  };

  prometheus::Registry registry_;
  RequestCounter requests_;
  prometheus::Gauge& pending_;
  prometheus::Histogram& duration_;
  std::array<prometheus::Histogram*, kStageNames.size()> stages_{};
  prometheus::Histogram& batch_rows_;
  prometheus::Gauge& update_;
  prometheus::Family<prometheus::Gauge>& update_age_;  // It has no series until the first update.
  std::atomic<std::chrono::system_clock::time_point> update_written_;
  PerDevice<prometheus::Counter*> devices_;
  std::vector<TableCounters> tables_;
  // Since the last scrape. A pipeline has dozens of tables, and their counters' atomic updates
  // would pass as many cache lines between the cores for every request.
  std::mutex lookups_mutex_;
  std::vector<int64_t> new_keys_;
  std::vector<int64_t> new_misses_;
  std::atomic<std::chrono::steady_clock::time_point> last_arrival_;
};

}  // namespace fenc

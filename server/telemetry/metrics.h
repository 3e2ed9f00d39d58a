// The metrics of requests and models.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <prometheus/collectable.h>

#include "server/models/observer.h"
#include "server/telemetry/model_metrics.h"

namespace fenc {

class Metrics final : public ServerObserver, public prometheus::Collectable {
 public:
  Metrics();

  std::shared_ptr<ModelObserver> ModelLoaded(const std::string& name, const std::string& version,
                                             const Plan& plan) override;
  std::shared_ptr<void> LoadFailed(const std::string& name, const std::string& version,
                                   absl::StatusCode code) override;
  void RequestUnrouted(absl::StatusCode code) override { unrouted_.Count(code); }
  void BacklogMeasured(int64_t calls) override { backlog_ = calls; }
  void SecretsReread(bool tokens_ok, bool certificates_ok) override;

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  prometheus::Registry registry_;
  // Under empty labels: a name that a client made up must never become a series.
  RequestCounter unrouted_;
  prometheus::Counter* loads_;
  prometheus::Counter* failed_loads_;
  prometheus::Gauge* tokens_failed_;
  prometheus::Gauge* certificates_failed_;
  std::atomic<int64_t> backlog_ = 0;

  mutable std::mutex mutex_;
  std::map<prometheus::Labels, std::weak_ptr<ModelMetrics>> models_;
  std::map<prometheus::Labels, std::weak_ptr<const prometheus::Registry>> failures_;
};

}  // namespace fenc

// Serves metrics over HTTP, at /metrics.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "server/serving/listen_address.h"
#include "server/telemetry/memory_metrics.h"
#include "server/telemetry/metrics.h"

namespace prometheus {
class Exposer;
}

namespace fenc {

class MetricsServer {
 public:
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(
      const ListenAddress& address, const std::shared_ptr<Metrics>& metrics,
      const Admission& admission);
  ~MetricsServer();

  int port() const;

 private:
  MetricsServer();

  std::shared_ptr<MemoryMetrics> memory_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace fenc

// Serves metrics over HTTP, at /metrics.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "server/serving/listen_address.h"
#include "server/telemetry/metrics.h"
#include "server/telemetry/resource_metrics.h"

namespace prometheus {
class Exposer;
}

namespace fenc {

class MetricsServer {
 public:
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(
      const ListenAddress& address, const std::shared_ptr<Metrics>& metrics,
      const Admission& admission, const Backends& backends);
  ~MetricsServer();

  int port() const;

 private:
  MetricsServer();

  std::shared_ptr<ResourceMetrics> resources_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace fenc

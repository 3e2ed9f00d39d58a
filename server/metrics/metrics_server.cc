#include "server/metrics/metrics_server.h"

#include <exception>

#include <prometheus/exposer.h>

namespace fenc {

MetricsServer::MetricsServer() = default;
MetricsServer::~MetricsServer() = default;

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(
    const ListenAddress& address, const std::shared_ptr<Metrics>& metrics,
    const Admission& admission) {
  std::unique_ptr<MetricsServer> server(new MetricsServer());
  try {
    server->exposer_ = std::make_unique<prometheus::Exposer>(address.ToString());
  } catch (const std::exception&) {
    return address.ExplainFailure("--metrics-port");
  }
  server->exposer_->RegisterCollectable(metrics);
  server->memory_ = std::make_shared<MemoryMetrics>(admission);
  server->exposer_->RegisterCollectable(server->memory_);
  return server;
}

int MetricsServer::port() const { return exposer_->GetListeningPorts().front(); }

}  // namespace fenc

#include "server/telemetry/metrics_server.h"

#include <exception>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <prometheus/exposer.h>

namespace fenc {
namespace {

std::unique_ptr<prometheus::Exposer> Listen(const std::string& address) {
  // A connection holds a thread until it has sent its request. With many small threads and a short
  // wait, idle connections do not keep a scrape out.
  const std::vector<std::string> options = {"listening_ports",    address, "num_threads", "128",
                                            "request_timeout_ms", "1000"};
  try {
    return std::make_unique<prometheus::Exposer>(options);
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace

MetricsServer::MetricsServer() = default;
MetricsServer::~MetricsServer() = default;

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(
    const ListenAddress& address, const std::shared_ptr<Metrics>& metrics,
    const Admission& admission, const Backends& backends) {
  std::unique_ptr<MetricsServer> server(new MetricsServer());
  // Like gRPC, take either wildcard to mean both families, where the machine has both.
  if (address.host == "0.0.0.0" || address.host == "::")
    server->exposer_ = Listen(absl::StrCat("+", address.port));
  if (!server->exposer_) server->exposer_ = Listen(address.ToString());
  if (!server->exposer_) return address.ExplainFailure("--metrics-port");
  server->exposer_->RegisterCollectable(metrics);
  server->resources_ = std::make_shared<ResourceMetrics>(admission, backends);
  server->exposer_->RegisterCollectable(server->resources_);
  return server;
}

int MetricsServer::port() const { return exposer_->GetListeningPorts().front(); }

}  // namespace fenc

#include "server/rpc/health.h"

#include <grpcpp/health_check_service_interface.h>
#include <spdlog/spdlog.h>

namespace fenc {

void Health::PublishTo(grpc::HealthCheckServiceInterface& service) {
  std::unique_lock lock(mutex_);
  services_.push_back(&service);
  published_.reset();
  lock.unlock();
  Update();
}

void Health::Withdraw() {
  const std::lock_guard lock(mutex_);
  services_.clear();
}

void Health::Update() {
  const std::lock_guard lock(mutex_);
  const absl::Status device = check_device_();
  const State state{device.ok(), Ready()};
  // Those who watch the service are sent every setting, changed or not.
  if (state == published_) return;
  if (!state.live) spdlog::error("{}; liveness and readiness fail", std::string(device.message()));
  if (state.live && published_ && !published_->live) spdlog::info("the GPU answers again");
  published_ = state;
  for (grpc::HealthCheckServiceInterface* service : services_) {
    for (const char* name : {"", "readiness"}) service->SetServingStatus(name, state.ready);
    service->SetServingStatus("liveness", state.live);
  }
}

void Health::Drain() {
  draining_ = true;
  Update();
}

}  // namespace fenc

// What the server says of itself to probes, on each port that has gRPC's health service.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include <absl/status/status.h>

namespace grpc {
class HealthCheckServiceInterface;
}

namespace fenc {

// Safe for any number of threads.
class Health {
 public:
  Health(std::function<absl::Status()> check_device, std::function<bool()> has_models)
      : check_device_(std::move(check_device)), has_models_(std::move(has_models)) {}

  bool Live() const { return check_device_().ok(); }
  bool Ready() const { return !draining_ && Live() && has_models_(); }

  // The service must last until Withdraw.
  void PublishTo(grpc::HealthCheckServiceInterface& service);
  void Withdraw();

  // Brings the services into line, and logs what has become of the device.
  void Update();

  // From now on the server is not ready, but goes on serving.
  void Drain();

 private:
  struct State {
    bool operator==(const State&) const = default;

    bool live = false;
    bool ready = false;
  };

  const std::function<absl::Status()> check_device_;
  const std::function<bool()> has_models_;
  std::atomic<bool> draining_ = false;
  std::mutex mutex_;
  std::vector<grpc::HealthCheckServiceInterface*> services_;
  std::optional<State> published_;
};

}  // namespace fenc

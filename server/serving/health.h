// What the server says of itself to probes.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <set>

#include <absl/status/status.h>

namespace fenc {

// Safe for any number of threads.
class Health {
 public:
  struct State {
    bool live = false;
    bool ready = false;
    bool stopping = false;
  };

  class Watcher {
   public:
    virtual ~Watcher() = default;

    // Called with the state at once, and then at each Update.
    virtual void See(const State& state) = 0;
  };

  Health(std::function<absl::Status()> check_device, std::function<bool()> has_models)
      : check_device_(std::move(check_device)), has_models_(std::move(has_models)) {}

  bool Live() const { return check_device_().ok(); }
  bool Ready() const { return !draining_ && Live() && has_models_(); }
  bool IsDraining() const { return draining_; }
  State Now() const { return {Live(), Ready(), stopping_}; }

  void AddWatcher(Watcher& watcher);
  void RemoveWatcher(Watcher& watcher);

  // Tells the watchers, and logs what has become of the device.
  void Update();

  // From now on the server is not ready, but goes on serving.
  void Drain();

  // Watchers end their calls, which would otherwise keep the server from stopping.
  void Stop();

 private:
  const std::function<absl::Status()> check_device_;
  const std::function<bool()> has_models_;
  std::atomic<bool> draining_ = false;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::set<Watcher*> watchers_;
  bool was_live_ = true;
};

}  // namespace fenc

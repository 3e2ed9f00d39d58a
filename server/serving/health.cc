#include "server/serving/health.h"

#include <spdlog/spdlog.h>

namespace fenc {

void Health::AddWatcher(Watcher& watcher) {
  const std::lock_guard lock(mutex_);
  watchers_.insert(&watcher);
  watcher.See(Now());
}

void Health::RemoveWatcher(Watcher& watcher) {
  const std::lock_guard lock(mutex_);
  watchers_.erase(&watcher);
}

void Health::Update() {
  const std::lock_guard lock(mutex_);
  const absl::Status device = check_device_();
  if (was_live_ && !device.ok())
    spdlog::error("{}; liveness and readiness fail", std::string(device.message()));
  if (!was_live_ && device.ok()) spdlog::info("the GPU answers again");
  was_live_ = device.ok();
  const State state = Now();
  for (Watcher* watcher : watchers_) watcher->See(state);
}

void Health::Drain() {
  draining_ = true;
  Update();
}

void Health::Stop() {
  stopping_ = true;
  Drain();
}

}  // namespace fenc

// The part of Repository that loads the models again at start-up, if a better order fits more.

#include <ranges>
#include <thread>

#include <spdlog/spdlog.h>

#include "server/models/packing.h"
#include "server/models/repository.h"

namespace fenc {

// Nothing is known of a model's needs until it has been loaded, so this follows a first pass.
bool Repository::Repack(const std::stop_token& stop) {
  std::map<const Version*, PerDevice<int64_t>> held;
  bool crowded_out = false;
  for (const auto& [name, model] : models_) {
    for (const auto& [number, version] : model.by_number) {
      if (version.serving != nullptr) held[&version] = MemoryOf(version.serving->plan());
      crowded_out |= absl::IsResourceExhausted(version.failure) &&
                     version.peak_bytes <= budget_.bytes.cpu &&
                     version.peak_bytes > budget_.bytes.cpu - budget_.held.cpu;
    }
  }
  if (!crowded_out || stop.stop_requested()) return false;
  spdlog::info("loading the models again, in the order that needs the least memory");
  RetireAll();

  Packing packing(budget_.bytes);
  for (ModelVersions* model : InLoadOrder()) {
    int64_t places = model->choice.count;
    for (auto& [number, version] : std::views::reverse(model->by_number)) {
      if (places == 0 || stop.stop_requested()) break;
      if (absl::IsResourceExhausted(version.failure)) {
        Attempt alone{budget_, CautionFor(*model, version, Occasion::kStart)};
        if (const auto loaded = loader_.Load(version.source, alone); loaded.ok())
          held[&version] = MemoryOf((*loaded)->plan());
        version.peak_bytes = alone.peak_bytes;
      }
      const ModelSource& source = version.source;
      if (held.contains(&version) &&
          packing.Add({source.name, source.version, version.peak_bytes, held[&version]}).ok())
        --places;
    }
  }
  for (const Packing::Item& item : packing.in_load_order()) {
    if (stop.stop_requested()) break;
    ModelVersions& model = models_.at(item.name);
    LoadVersion(model, model.by_number.at(std::stoll(item.version)), Occasion::kStart)
        .IgnoreError();
  }
  const std::lock_guard lock(models_mutex_);
  for (auto& [name, model] : models_) model.Arrange(retired_);
  return true;
}

// A client that did not wait for readiness may be using one, so this waits a while for its calls.
void Repository::RetireAll() {
  {
    const std::lock_guard lock(models_mutex_);
    for (auto& [name, model] : models_) {
      for (auto& [number, version] : model.by_number) {
        if (version.serving == nullptr) continue;
        retired_.push_back(std::exchange(version.serving, nullptr));
        version.pending = true;
      }
    }
  }
  const Clock::time_point deadline = Clock::now() + waits_.patience;
  for (FreeRetired(); !retired_.empty() && Clock::now() < deadline; FreeRetired())
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace fenc

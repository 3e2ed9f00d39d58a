// The part of Repository that loads the models again at start-up, if a better order fits more.

#include <algorithm>
#include <optional>
#include <ranges>
#include <thread>

#include <spdlog/spdlog.h>

#include "server/models/packing.h"
#include "server/models/repository.h"

namespace fenc {
namespace {

using Item = Packing::Item;

// The packing with `older` in the place of its model's version, and with `added`, if they fit.
// Nothing if there is room to load that version beside `older`, as a running replica has then done.
std::optional<Packing> StepBack(const Packing& packing, const PerDevice<int64_t>& bytes,
                                const Item& older, const Item& added) {
  const std::vector<Item>& items = packing.in_load_order();
  const Item& newer = *std::ranges::find(items, older.name, &Item::name);
  Packing other(bytes);
  PerDevice<int64_t> held{};
  for (const Item& each : items) {
    const Item& item = &each == &newer ? older : each;
    if (!other.Add(item).ok()) return std::nullopt;
    for (const Device device : kDevices) held[device] += item.held[device];
  }
  const bool had_room =
      newer.peak_bytes <= bytes.cpu - held.cpu && newer.held.cuda <= bytes.cuda - held.cuda;
  if (had_room || !other.Add(added).ok()) return std::nullopt;
  return other;
}

}  // namespace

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
  const auto measure = [&](const ModelVersions& model, const ModelSource& source) {
    Attempt alone{budget_, CautionFor(model, {.source = source}, Occasion::kStart)};
    const auto loaded = loader_.Load(source, alone);
    if (!loaded.ok()) return std::optional<Item>();
    return std::optional(
        Item{source.name, source.version, alone.peak_bytes, MemoryOf((*loaded)->plan())});
  };
  // A running replica may lack a model's newest version, and so have had room for a later model.
  std::map<std::string, std::optional<Item>> older_of;
  const auto make_room = [&](const Item& added) {
    for (const Item& placed : std::vector(packing.in_load_order())) {
      const ModelVersions& model = models_.at(placed.name);
      const std::vector<ModelSource>& candidates = model.choice.candidates;
      if (model.choice.count != 1 || stop.stop_requested()) continue;
      auto next = std::ranges::find(candidates, placed.version, &ModelSource::version) + 1;
      const auto [older, is_new] = older_of.try_emplace(placed.name);
      for (; is_new && !older->second && next != candidates.end(); ++next)
        older->second = measure(model, *next);
      if (!older->second) continue;
      if (auto other = StepBack(packing, budget_.bytes, *older->second, added)) {
        packing = *std::move(other);
        older->second.reset();
        return;
      }
    }
  };
  for (ModelVersions* model : InLoadOrder()) {
    int64_t places = model->choice.count;
    std::optional<Item> refused;
    for (auto& [number, version] : std::views::reverse(model->by_number)) {
      if (places == 0 || stop.stop_requested()) break;
      const ModelSource& source = version.source;
      std::optional<Item> item;
      if (held.contains(&version)) {
        item = Item{source.name, source.version, version.peak_bytes, held[&version]};
      } else if (absl::IsResourceExhausted(version.failure)) {
        item = measure(*model, source);
      }
      if (!item) continue;
      if (packing.Add(*item).ok()) {
        --places;
      } else {
        refused = item;
      }
    }
    if (refused && places == model->choice.count && !model->choice.optional) make_room(*refused);
  }
  for (const Item& item : packing.in_load_order()) {
    if (stop.stop_requested()) break;
    ModelVersions& model = models_.at(item.name);
    std::unique_lock lock(models_mutex_);
    Version& version = model.by_number[std::stoll(item.version)];
    version.source =
        *std::ranges::find(model.choice.candidates, item.version, &ModelSource::version);
    lock.unlock();
    LoadVersion(model, version, Occasion::kStart).IgnoreError();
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

#include "server/models/repository.h"

#include <malloc.h>

#include <algorithm>
#include <ranges>
#include <thread>

#include <absl/strings/ascii.h>
#include <spdlog/spdlog.h>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"
#include "server/models/settings.h"

namespace fenc {

absl::Status Repository::Scan() {
  const std::lock_guard change(change_mutex_);
  return ScanLocked();
}

absl::Status Repository::ScanLocked() {
  FENC_ASSIGN_OR_RETURN(Wanted wanted, Survey());
  // While a copy or a ConfigMap's swap replaces them, a folder may be missing or a setting empty.
  if (DropsAServingVersion(wanted)) {
    std::this_thread::sleep_for(settle_);
    FENC_ASSIGN_OR_RETURN(wanted, Survey());
  }
  for (const auto& [name, versions] : wanted) Want(name, versions);

  const std::lock_guard lock(models_mutex_);
  for (auto next = models_.begin(); next != models_.end();) {
    auto& [name, model] = *next;
    if (wanted.contains(name)) {
      ++next;
      continue;
    }
    spdlog::info("model {} is gone from the repository", Quote(name));
    model.unloaded = true;
    model.Trim(retired_);
    next = models_.erase(next);
  }
  return absl::OkStatus();
}

absl::StatusOr<Repository::Wanted> Repository::Survey() {
  FENC_ASSIGN_OR_RETURN(const fenc::Scan scan, ScanRepository(root_, is_one_model_));
  if (scan.is_one_model) is_one_model_ = scan.is_one_model;
  for (const std::string& note : scan.notes) {
    if (!notes_.contains(note)) spdlog::warn("{}", note);
  }
  notes_ = {scan.notes.begin(), scan.notes.end()};

  Wanted wanted;
  for (const FoundModel& found : scan.models) {
    const auto known = models_.find(found.name());
    // Settings that cannot be read change no choice. Loading then reports them.
    wanted[found.name()] = VersionsToServe(found).value_or(
        known != models_.end() ? known->second.WantedSources()
                               : std::vector{found.versions.front()});
  }
  return wanted;
}

bool Repository::DropsAServingVersion(const Wanted& wanted) const {
  for (const auto& [name, model] : models_) {
    const auto found = wanted.find(name);
    for (const auto& [number, version] : model.by_number) {
      if (!version.wanted || version.serving == nullptr) continue;
      if (found == wanted.end() ||
          std::ranges::count(found->second, version.source.version, &ModelSource::version) == 0)
        return true;
    }
  }
  return false;
}

// Files are looked at before the lock is taken, as a network volume may be slow.
void Repository::Want(const std::string& name, const std::vector<ModelSource>& versions) {
  std::vector<Version*> changed;
  if (const auto known = models_.find(name); known != models_.end()) {
    for (auto& [number, version] : known->second.by_number) {
      if (version.files.Changed()) changed.push_back(&version);
    }
  }
  const std::lock_guard lock(models_mutex_);
  for (Version* version : changed) version->pending = true;
  ModelVersions& model = models_[name];
  model.Want(versions);
  model.Trim(retired_);
}

absl::Status Repository::LoadPending(const std::stop_token& stop) {
  const std::lock_guard change(change_mutex_);
  FreeRetired();
  absl::Status first_failure;
  for (auto& [name, model] : models_) {
    if (stop.stop_requested()) return first_failure;
    first_failure.Update(LoadPendingOf(model, started_ ? settle_ : Settle{}));
  }
  const std::lock_guard lock(models_mutex_);
  started_ = true;
  return first_failure;
}

absl::Status Repository::LoadPendingOf(ModelVersions& model, Settle settle) {
  std::vector<Version*> pending;
  for (auto& [number, version] : std::views::reverse(model.by_number)) {
    if (version.wanted && version.pending && !model.unloaded) pending.push_back(&version);
  }
  absl::Status first_failure;
  for (Version* version : pending) {
    first_failure.Update(LoadVersion(*version, settle));
    std::unique_lock lock(models_mutex_);
    model.Trim(retired_);
    lock.unlock();
    FreeRetired();
  }
  return first_failure;
}

absl::Status Repository::LoadVersion(Version& version, Settle settle) {
  const ModelSource& source = version.source;
  const std::string label = absl::StrCat("model ", Quote(source.name), " version ", source.version);
  const Clock::time_point start = Clock::now();
  const auto loaded = loader_.Load(source, budget_, settle, version.files);
  std::shared_ptr<void> failure_series;
  if (loaded.ok()) {
    Model& model = **loaded;
    model.observer = observer_.ModelLoaded(source.name, source.version, model.plan());
    budget_.Hold(model.plan());
    const std::chrono::duration<double> took = Clock::now() - start;
    for (const std::string& text : model.plan().warnings) spdlog::warn("{}: {}", label, text);
    spdlog::info("{} loaded in {:.3f} s", label, took.count());
  } else {
    failure_series = observer_.LoadFailed(source.name, source.version, loaded.status().code());
    spdlog::error("{}: {}", label, std::string(loaded.status().message()));
  }

  const std::lock_guard lock(models_mutex_);
  version.pending = false;
  version.failure = loaded.status();
  version.failure_series = std::move(failure_series);
  if (!loaded.ok()) return Annotate(loaded.status(), label);
  if (auto old = std::exchange(version.serving, *loaded)) retired_.push_back(std::move(old));
  return absl::OkStatus();
}

void Repository::FreeRetired() {
  const size_t freed = std::erase_if(retired_, [&](const std::shared_ptr<const Model>& model) {
    if (model.use_count() > 1) return false;
    budget_.Release(model->plan());
    return true;
  });
  if (freed == 0) return;
  malloc_trim(0);
  const std::lock_guard lock(models_mutex_);
  for (auto& [name, model] : models_) {
    for (auto& [number, version] : model.by_number)
      version.pending |= absl::IsResourceExhausted(version.failure);
  }
}

absl::Status Repository::Load(const std::string& name) {
  const std::lock_guard change(change_mutex_);
  if (!ScanLocked().ok()) return absl::UnavailableError("the model repository cannot be read");
  const auto found = models_.find(name);
  if (found == models_.end()) return NoSuchModel(name);
  {
    const std::lock_guard lock(models_mutex_);
    found->second.unloaded = false;
    for (auto& [number, version] : found->second.by_number) version.pending = true;
  }
  FreeRetired();
  absl::Status status = LoadPendingOf(found->second, {});
  // With polling off, nothing else would load what this scan found.
  for (auto& [other, model] : models_) LoadPendingOf(model, settle_).IgnoreError();
  return status;
}

absl::Status Repository::Unload(const std::string& name) {
  const std::lock_guard change(change_mutex_);
  const auto found = models_.find(name);
  if (found == models_.end()) return NoSuchModel(name);
  {
    const std::lock_guard lock(models_mutex_);
    found->second.unloaded = true;
    found->second.Trim(retired_);
    for (auto& [number, version] : found->second.by_number) version.failure_series.reset();
  }
  spdlog::info("model {} unloaded", Quote(name));
  FreeRetired();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Model>> Repository::Find(const std::string& name,
                                                              const std::string& version) const {
  if (version.starts_with('0') || !std::ranges::all_of(version, absl::ascii_isdigit)) {
    return Invalid("the version ", Quote(version), " is not a positive number");
  }
  const std::shared_lock lock(models_mutex_);
  const auto found = models_.find(name);
  if (found == models_.end()) return NoSuchModel(name);
  return found->second.Find(version);
}

absl::Status Repository::NoSuchModel(const std::string& name) const {
  std::vector<std::string> names;
  names.reserve(models_.size());
  for (const auto& [known, model] : models_) names.push_back(known);
  return absl::NotFoundError(
      absl::StrCat("there is no model ", Quote(name), "; the models are: ", QuoteList(names)));
}

Models Repository::Serving(const std::string& name) const {
  const std::shared_lock lock(models_mutex_);
  Models serving;
  for (const auto& [its_name, model] : models_) {
    for (const auto& [number, version] : model.by_number) {
      if (version.serving != nullptr && (name.empty() || name == its_name))
        serving.push_back(version.serving);
    }
  }
  return serving;
}

std::vector<ModelStatus> Repository::Index() const {
  const std::shared_lock lock(models_mutex_);
  std::vector<ModelStatus> index;
  for (const auto& [name, model] : models_) model.AddToIndex(index);
  return index;
}

bool Repository::Ready() const {
  const std::shared_lock lock(models_mutex_);
  return started_ &&
         std::ranges::any_of(models_, [](const auto& named) { return named.second.Find("").ok(); });
}

}  // namespace fenc

#include "server/models/repository.h"

#include <malloc.h>

#include <algorithm>
#include <ranges>

#include <absl/strings/ascii.h>
#include <spdlog/spdlog.h>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

// A version that keeps failing takes at most a tenth of the loader's time.
constexpr int kRestPerTry = 9;

std::string LabelOf(const ModelSource& source) {
  return absl::StrCat("model ", Quote(source.name), " version ", source.version);
}

bool WantsReload(const Version& version) {
  return version.serving != nullptr && version.serving->updates.state().wants_reload;
}

void TellObserver(const ServedModel& model) {
  const UpdatePosition position = model.updates.state().position;
  model.observer->TablesUpdated(position.number, position.time);
}

}  // namespace

absl::Status Repository::Scan() {
  const std::lock_guard change(change_mutex_);
  return ScanLocked("");
}

absl::Status Repository::ScanLocked(const std::string& believed) {
  scanned_ = true;
  FENC_ASSIGN_OR_RETURN(fenc::Scan scan, ScanRepository(root_));
  {
    const std::lock_guard lock(models_mutex_);
    if (!scan.versioned_root.empty()) versioned_root_ = scan.versioned_root;
    if (!scan.flat_root.empty()) flat_root_ = scan.flat_root;
  }
  std::erase_if(unloaded_until_, [](const auto& each) { return each.second <= Clock::now(); });
  std::map<std::string, FoundModel> found;
  for (const auto& [name, model] : models_) found[name] = {.name = name};
  for (FoundModel& model : scan.models) found[model.name] = std::move(model);
  for (const auto& [name, model] : found)
    Refresh(model, name == Resolve(believed) ? Waits{} : waits_, scan.notes);

  for (const std::string& note : scan.notes) {
    if (!notes_.contains(note)) spdlog::warn("{}", note);
  }
  notes_ = {scan.notes.begin(), scan.notes.end()};
  return absl::OkStatus();
}

// Files are looked at before the lock is taken, as a network volume may be slow.
void Repository::Refresh(const FoundModel& found, const Waits& waits,
                         std::vector<std::string>& notes) {
  const auto known = models_.find(found.name);
  ModelVersions added;
  added.unloaded = unloaded_until_.contains(found.name);
  ModelVersions& model = known != models_.end() ? known->second : added;
  model.found = found;
  const bool is_gone = found.versions.empty() && found.problem.ok();
  const absl::Status read = is_gone ? absl::OkStatus() : model.settings.Update(found, waits, notes);
  const std::optional<SettingsText>& good = model.settings.last_good();
  // Settings with a mistake may have been meant to pin a version, so nothing changes until they are
  // mended.
  const bool frozen = good && (!found.problem.ok() || (!read.ok() && !absl::IsAborted(read)));
  Choice choice;
  if (!is_gone && !frozen) {
    choice = ChooseVersions(found, good ? absl::StatusOr<SettingsText>(*good) : read, notes);
    model.HoldDisplaced(choice, waits.patience);
  }
  std::vector<Version*> changed;
  for (auto& [number, version] : model.by_number) {
    if (!frozen && version.files.Changed()) changed.push_back(&version);
    // A rest would hold updates back, so there is none unless the last load failed.
    const bool may_succeed = absl::IsAborted(version.failure) || WantsReload(version);
    version.retry =
        !frozen && may_succeed && (version.failure.ok() || Clock::now() >= version.next_retry);
  }

  std::unique_lock lock(models_mutex_);
  model.settings_trouble = good ? read : absl::OkStatus();
  for (Version* version : changed) version->pending = true;
  if (!frozen) model.Choose(std::move(choice), waits.patience);
  model.Arrange(retired_);
  if (model.by_number.empty()) {
    if (known == models_.end()) return;
    if (model.unloaded) unloaded_until_[found.name] = Clock::now() + waits_.patience;
    models_.erase(known);
    spdlog::warn("model {} is gone from the repository", Quote(found.name));
    return;
  }
  if (known == models_.end()) {
    unloaded_until_.erase(found.name);
    models_.emplace(found.name, std::move(added));
    return;
  }
  lock.unlock();
  for (auto& [number, version] : model.by_number) Report(version, model.TroubleOf(version));
}

absl::Status Repository::LoadPending(const std::stop_token& stop) {
  const std::lock_guard change(change_mutex_);
  FreeRetired();
  if (!std::exchange(scanned_, false)) RefreshAwaited();
  const Occasion occasion = started_ ? Occasion::kPoll : Occasion::kStart;
  LoadAll(occasion, stop);
  if (!started_ && Repack(stop)) LoadAll(occasion, stop);
  if (stop.stop_requested()) return absl::OkStatus();

  const std::lock_guard lock(models_mutex_);
  absl::Status first_failure;
  for (auto& [name, model] : models_) {
    if (model.IsServing() || model.unloaded || model.choice.optional) continue;
    const auto in_motion = [](const auto& each) { return absl::IsAborted(each.second.failure); };
    if (std::ranges::any_of(model.by_number, in_motion)) {
      model.awaited |= !started_;
    } else if (!started_ || model.awaited) {
      model.awaited &= needs_every_model_;
      const Version& newest = model.by_number.rbegin()->second;
      first_failure.Update(Annotate(newest.failure, LabelOf(newest.source)));
    }
  }
  if (!std::exchange(started_, true))
    ready_by_ = needs_every_model_ ? Clock::time_point::max() : Clock::now() + waits_.patience;
  return first_failure;
}

// With polling off, nothing else would try again the versions that were held back.
void Repository::RefreshAwaited() {
  std::map<std::string, FoundModel> awaited;
  for (const auto& [name, model] : models_) {
    const auto held_back = [](const auto& each) {
      return each.second.serving == nullptr && absl::IsAborted(each.second.failure);
    };
    if (!model.unloaded && std::ranges::any_of(model.by_number, held_back))
      awaited[name] = {.name = name};
  }
  if (awaited.empty()) return;
  absl::StatusOr<fenc::Scan> scan = ScanRepository(root_);
  if (!scan.ok()) return;
  for (FoundModel& model : scan->models) {
    if (awaited.contains(model.name)) awaited[model.name] = std::move(model);
  }
  for (const auto& [name, found] : awaited) Refresh(found, waits_, scan->notes);
}

std::vector<ModelVersions*> Repository::InLoadOrder() {
  std::vector<ModelVersions*> order;
  order.reserve(models_.size());
  for (auto& [name, model] : models_) order.push_back(&model);
  std::ranges::stable_sort(order, {},
                           [](const ModelVersions* model) { return model->choice.LoadOrder(); });
  return order;
}

void Repository::LoadAll(Occasion occasion, const std::stop_token& stop) {
  for (ModelVersions* model : InLoadOrder()) {
    if (stop.stop_requested()) return;
    LoadPendingOf(*model, occasion).IgnoreError();  // Logged, and shown in the index.
  }
}

absl::Status Repository::LoadPendingOf(ModelVersions& model, Occasion occasion) {
  absl::Status first_failure;
  while (Version* version = model.NextToLoad()) {
    first_failure.Update(LoadVersion(model, *version, occasion));
    std::unique_lock lock(models_mutex_);
    model.Arrange(retired_);
    lock.unlock();
    FreeRetired();
  }
  return first_failure;
}

Caution Repository::CautionFor(const ModelVersions& model, const Version& version,
                               Occasion occasion) const {
  const bool asked = occasion == Occasion::kRequest;
  const ModelFiles& served =
      Clock::now() < version.earlier_until ? version.earlier_files : version.served_files;
  return {.waits = {asked ? Settle{} : waits_.settle, waits_.patience},
          .starting = occasion == Occasion::kStart || model.awaited,
          .has_alternative = !asked && model.HasAlternativeTo(version),
          .trusts_holes = asked,
          .served = version.serving != nullptr ? &served : nullptr};
}

void Repository::FollowUpdates() {
  const std::lock_guard updating(updates_mutex_);
  for (const std::shared_ptr<const ServedModel>& model : Serving()) {
    model->updates.Poll(waits_.patience);
    TellObserver(*model);
  }
}

absl::Status Repository::CatchUp(const ServedModel& fresh, const ServedModel* old) const {
  fresh.updates.Poll(waits_.patience);
  if (old == nullptr) return absl::OkStatus();
  const UpdateFollower::State state = fresh.updates.state();
  const UpdatePosition served = old->updates.state().position;
  if (state.position.lineage != served.lineage || state.position.number >= served.number)
    return absl::OkStatus();
  // With nothing in its way, it is behind because updates were withdrawn.
  if (state.trouble.ok())
    return state.wants_reload || state.is_replaced ? StillChanging() : absl::OkStatus();
  return absl::AbortedError(
      absl::StrCat(state.trouble.message(), "; update ", served.number, " goes on serving"));
}

void Repository::NoteLoaded(ServedModel& fresh, const ModelFiles& files, Clock::duration took,
                            Version& version) {
  const ModelSource& source = version.source;
  fresh.observer = observer_.ModelLoaded(source.name, source.version, fresh.plan());
  TellObserver(fresh);
  budget_.Hold(fresh.plan());
  for (const std::string& text : fresh.plan().warnings)
    spdlog::warn("{}: {}", LabelOf(source), text);
  spdlog::info("{} loaded in {:.3f} s", LabelOf(source),
               std::chrono::duration<double>(took).count());
  if (version.serving != nullptr && IsSameModelAgain(files, version.served_files)) {
    version.earlier_files = version.served_files;
    version.earlier_until = Clock::now() + waits_.patience;
  } else if (files.Digest() != version.served_files.Digest()) {
    version.earlier_until = {};
  }
  version.served_files = files;
  version.served_source = source;
}

absl::Status Repository::LoadVersion(ModelVersions& model, Version& version, Occasion occasion) {
  const ModelSource& source = version.source;
  const Clock::time_point start = Clock::now();
  Attempt attempt{budget_, CautionFor(model, version, occasion)};
  absl::StatusOr<std::shared_ptr<ServedModel>> loaded = nullptr;
  if (occasion == Occasion::kPoll && version.serving != nullptr &&
      source == version.served_source && !version.served_files.Changed() && !WantsReload(version)) {
    attempt.files = version.served_files;  // They were away, and have come back as they were.
  } else {
    loaded = loader_.Load(source, attempt);
    if (loaded.ok() && model.settings.Changed()) loaded = StillChanging();
  }
  const Clock::duration took = Clock::now() - start;
  const std::lock_guard updating(updates_mutex_);
  if (loaded.value_or(nullptr) != nullptr) {
    if (absl::Status behind = CatchUp(**loaded, version.serving.get()); !behind.ok())
      loaded = std::move(behind);
  }
  const std::shared_ptr<ServedModel> fresh = loaded.value_or(nullptr);
  if (fresh != nullptr) NoteLoaded(*fresh, attempt.files, took, version);
  version.files = std::move(attempt.files);
  version.peak_bytes = attempt.peak_bytes;
  version.next_retry = Clock::now() + kRestPerTry * took;
  // A retry that fails as before is no news.
  if (version.pending) version.reported = absl::OkStatus();
  absl::Status trouble = loaded.ok() ? model.settings_trouble : loaded.status();
  if (fresh != nullptr) trouble.Update(fresh->updates.state().trouble);
  Report(version, trouble);

  const std::lock_guard lock(models_mutex_);
  version.pending = version.retry = false;
  version.failure = loaded.status();
  if (fresh != nullptr) {
    model.awaited = false;
    if (auto old = std::exchange(version.serving, fresh)) retired_.push_back(std::move(old));
  }
  return Annotate(loaded.status(), LabelOf(source));
}

void Repository::Report(Version& version, const absl::Status& trouble) {
  if (trouble.ok()) version.failure_series.reset();
  if (std::exchange(version.reported, trouble) == trouble || trouble.ok()) return;
  const ModelSource& source = version.source;
  version.failure_series = observer_.LoadFailed(source.name, source.version, trouble.code());
  spdlog::error("{}: {}", LabelOf(source), std::string(trouble.message()));
}

void Repository::FreeRetired() {
  const size_t freed =
      std::erase_if(retired_, [&](const std::shared_ptr<const ServedModel>& model) {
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
  if (!ScanLocked(name).ok()) return absl::UnavailableError("the model repository cannot be read");
  const auto found = models_.find(Resolve(name));
  if (found == models_.end()) return NoSuchModel(name);
  ModelVersions& model = found->second;
  absl::Status status = Annotate(model.settings_trouble, "model ", Quote(name));
  if (status.ok()) {
    {
      const std::lock_guard lock(models_mutex_);
      model.unloaded = false;
      for (auto& [number, version] : model.by_number) version.pending = true;
    }
    FreeRetired();
    status = LoadPendingOf(model, Occasion::kRequest);
  }
  // With polling off, nothing else would load what this scan found.
  LoadAll(Occasion::kPoll, {});
  return status;
}

absl::Status Repository::Unload(const std::string& name) {
  const std::lock_guard change(change_mutex_);
  const auto found = models_.find(Resolve(name));
  if (found == models_.end()) return NoSuchModel(name);
  {
    const std::lock_guard lock(models_mutex_);
    found->second.unloaded = true;
    found->second.awaited = false;
    found->second.Arrange(retired_);
    for (auto& [number, version] : found->second.by_number) Report(version, absl::OkStatus());
  }
  spdlog::info("model {} unloaded", Quote(name));
  FreeRetired();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const ServedModel>> Repository::Find(
    const std::string& name, const std::string& version) const {
  if (version.starts_with('0') || !std::ranges::all_of(version, absl::ascii_isdigit)) {
    return Invalid("the version ", Quote(version), " is not a positive number");
  }
  const std::shared_lock lock(models_mutex_);
  const auto found = models_.find(Resolve(name));
  if (found != models_.end()) return found->second.Find(version);
  if (auto model = FindRootVersion(name); model != nullptr && (version.empty() || version == "1"))
    return model;
  return NoSuchModel(name);
}

std::shared_ptr<const ServedModel> Repository::FindRootVersion(const std::string& name) const {
  const auto root = models_.find(versioned_root_);
  if (name.empty() || root == models_.end()) return nullptr;
  return root->second.Find(name).value_or(nullptr);
}

const std::string& Repository::Resolve(const std::string& name) const {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a copy would cost every request.
  return name == "model" && !flat_root_.empty() && !models_.contains(name) ? flat_root_ : name;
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
  if (auto model = FindRootVersion(name); model != nullptr && !models_.contains(name))
    return {model};
  Models serving;
  for (const auto& [its_name, model] : models_) {
    for (const auto& [number, version] : model.by_number) {
      if (version.serving != nullptr && (name.empty() || Resolve(name) == its_name))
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
  const auto models = std::views::values(models_);
  return started_ && std::ranges::any_of(models, &ModelVersions::IsServing) &&
         (Clock::now() >= ready_by_ || std::ranges::none_of(models, &ModelVersions::awaited));
}

}  // namespace fenc

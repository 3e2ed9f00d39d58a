#include "server/models/repository.h"

#include <algorithm>
#include <chrono>

#include <absl/strings/ascii.h>
#include <spdlog/spdlog.h>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"
#include "server/models/load.h"

namespace fenc {

Repository::Repository(std::filesystem::path root, const PlanOptions& defaults, Backends backends,
                       ServerObserver& observer)
    : root_(std::move(root)),
      defaults_(defaults),
      backends_(std::move(backends)),
      observer_(observer) {}

absl::Status Repository::Scan() {
  const std::lock_guard change(change_mutex_);
  return ScanLocked();
}

absl::Status Repository::ScanLocked() {
  FENC_ASSIGN_OR_RETURN(const fenc::Scan scan, ScanRepository(root_));
  for (const std::string& note : scan.notes) {
    if (!notes_.contains(note)) spdlog::warn("{}", note);
  }
  notes_ = {scan.notes.begin(), scan.notes.end()};

  for (const ModelSource& source : scan.models) {
    const auto found = entries_.find(source.name);
    if (found != entries_.end() && found->second.source == source &&
        !found->second.files.Changed()) {
      continue;
    }
    const std::lock_guard lock(entries_mutex_);
    Entry& entry = entries_[source.name];
    entry.source = source;
    if (entry.state != Entry::State::kUnloaded) entry.state = Entry::State::kPending;
  }

  const std::lock_guard lock(entries_mutex_);
  for (auto it = entries_.begin(); it != entries_.end();) {
    if (std::ranges::binary_search(scan.models, it->first, {}, &ModelSource::name)) {
      ++it;
      continue;
    }
    spdlog::info("model {} is gone from the repository", Quote(it->first));
    Retire(it->second);
    it = entries_.erase(it);
  }
  return absl::OkStatus();
}

absl::Status Repository::LoadPending(const std::stop_token& stop) {
  const std::lock_guard change(change_mutex_);
  absl::Status first_failure;
  for (auto& [name, entry] : entries_) {
    if (stop.stop_requested()) return first_failure;
    if (entry.state == Entry::State::kPending) first_failure.Update(LoadLocked(entry));
  }
  FreeRetired();
  const std::lock_guard lock(entries_mutex_);
  started_ = true;
  return first_failure;
}

absl::Status Repository::LoadLocked(Entry& entry) {
  const std::string label =
      absl::StrCat("model ", Quote(entry.source.name), " version ", entry.source.version);
  const auto start = std::chrono::steady_clock::now();
  entry.files = {};
  auto model = LoadModel(entry.source, defaults_, backends_, observer_, entry.files);
  if (model.ok()) {
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    for (const std::string& text : (*model)->plan().warnings) spdlog::warn("{}: {}", label, text);
    spdlog::info("{} loaded in {:.3f} s", label, took.count());
  } else {
    observer_.LoadFailed();
    spdlog::error("{}: {}", label, std::string(model.status().message()));
  }

  const std::lock_guard lock(entries_mutex_);
  entry.state = model.ok() ? Entry::State::kLoaded : Entry::State::kFailed;
  entry.reason = std::string(model.status().message());
  if (!model.ok()) return Annotate(model.status(), label);
  Retire(entry);
  entry.serving = *std::move(model);
  return absl::OkStatus();
}

void Repository::Retire(Entry& entry) {
  if (entry.serving != nullptr) retired_.push_back(std::exchange(entry.serving, nullptr));
}

void Repository::FreeRetired() {
  std::erase_if(retired_, [](const auto& model) { return model.use_count() == 1; });
}

absl::Status Repository::Load(const std::string& name) {
  const std::lock_guard change(change_mutex_);
  if (!ScanLocked().ok()) return absl::UnavailableError("the model repository cannot be read");
  const auto found = entries_.find(name);
  if (found == entries_.end()) return NoSuchModel(name);
  absl::Status status = LoadLocked(found->second);
  // With polling off, nothing else would load what this scan found.
  for (auto& [other, entry] : entries_) {
    if (entry.state == Entry::State::kPending) LoadLocked(entry).IgnoreError();
  }
  FreeRetired();
  return status;
}

absl::Status Repository::Unload(const std::string& name) {
  const std::lock_guard change(change_mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) return NoSuchModel(name);
  {
    const std::lock_guard lock(entries_mutex_);
    found->second.state = Entry::State::kUnloaded;
    found->second.reason = "unloaded";
    Retire(found->second);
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
  const std::shared_lock lock(entries_mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) return NoSuchModel(name);
  const Entry& entry = found->second;
  if (entry.serving != nullptr && (version.empty() || version == entry.serving->version)) {
    return entry.serving;
  }
  if (!version.empty() && version != entry.source.version) {
    return absl::NotFoundError(absl::StrCat("model ", Quote(name), " has no version ",
                                            Quote(version), " loaded; see \"fenc models\""));
  }
  return absl::UnavailableError(absl::StrCat(
      "model ", Quote(name),
      " is not ready: ", entry.state == Entry::State::kPending ? "it is loading" : entry.reason));
}

absl::Status Repository::NoSuchModel(const std::string& name) const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [known, entry] : entries_) names.push_back(known);
  return absl::NotFoundError(
      absl::StrCat("there is no model ", Quote(name), "; the models are: ", QuoteList(names)));
}

std::vector<std::shared_ptr<const Model>> Repository::Serving() const {
  const std::shared_lock lock(entries_mutex_);
  std::vector<std::shared_ptr<const Model>> models;
  for (const auto& [name, entry] : entries_) {
    if (entry.serving != nullptr) models.push_back(entry.serving);
  }
  return models;
}

std::vector<ModelStatus> Repository::Index() const {
  const std::shared_lock lock(entries_mutex_);
  std::vector<ModelStatus> index;
  for (const auto& [name, entry] : entries_) {
    const bool pending = entry.state == Entry::State::kPending;
    const std::string reason = pending ? "" : entry.reason;
    const bool same = entry.serving != nullptr && entry.serving->version == entry.source.version;
    if (entry.serving != nullptr) {
      index.push_back({name, entry.serving->version, "READY", same ? reason : ""});
    }
    if (!same) {
      index.push_back({name, entry.source.version, pending ? "LOADING" : "UNAVAILABLE", reason});
    }
  }
  return index;
}

bool Repository::Ready() const {
  const std::shared_lock lock(entries_mutex_);
  return started_ && std::ranges::any_of(entries_, [](const auto& named) {
           return named.second.serving != nullptr;
         });
}

}  // namespace fenc

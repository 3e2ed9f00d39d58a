// The models being served: finds them, loads them, publishes them and retires them.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <stop_token>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "server/models/loader.h"
#include "server/models/model_versions.h"

namespace fenc {

// Safe for any number of threads. Loading never holds up the calls that only look.
class Repository {
 public:
  // How long files must be still before they are used. Files that vanish, or that are in doubt, are
  // given 60 times as long. For a model that a client asks to have loaded, they are believed at
  // once.
  using Settle = std::chrono::nanoseconds;

  // With `needs_every_model`, it is never ready without a model that was held back at start-up.
  // Other replicas may be serving that model, and a rollout would replace them.
  Repository(std::filesystem::path root, Loader loader, const MemoryBudget& budget, Settle settle,
             bool needs_every_model, ServerObserver& observer)
      : root_(std::move(root)),
        waits_{settle, 60 * settle},
        needs_every_model_(needs_every_model),
        observer_(observer),
        loader_(std::move(loader)),
        budget_(budget) {}

  // Notes what is new, changed or gone. What is new or changed is LOADING until LoadPending.
  absl::Status Scan();

  // Loads what Scan found. A version that fails leaves an older one serving. It is tried again once
  // its files change, once some memory is freed if it lacked that, and after a while if its files
  // were in motion or could not be read. The result is the failure of the first model that has
  // nothing to serve and nothing to wait for. After the first call, only models that were held back
  // at start-up count.
  absl::Status LoadPending(const std::stop_token& stop = {});

  // Gives each model that is serving the updates that have come. It does not wait for a load.
  void FollowUpdates();

  // Scans, and loads this model even if it is unchanged or was unloaded.
  absl::Status Load(const std::string& name);
  // The model stays unloaded until Load.
  absl::Status Unload(const std::string& name);

  // An empty version means the newest that is serving.
  absl::StatusOr<std::shared_ptr<const ServedModel>> Find(const std::string& name,
                                                          const std::string& version) const;
  // Every version of the model, or with no name of every model.
  Models Serving(const std::string& name = "") const;
  std::vector<ModelStatus> Index() const;

  // The first loading is over, and there is a model to serve. A model whose files were in motion
  // at start-up is waited for: as long as files that vanish are, unless every model is needed.
  bool Ready() const;

 private:
  enum class Occasion { kStart, kPoll, kRequest };

  // `believed` names a model whose files are taken as they are.
  absl::Status ScanLocked(const std::string& believed);
  void Refresh(const FoundModel& found, const Waits& waits, std::vector<std::string>& notes);
  void RefreshAwaited();
  std::vector<ModelVersions*> InLoadOrder();
  void LoadAll(Occasion occasion, const std::stop_token& stop);
  absl::Status LoadPendingOf(ModelVersions& model, Occasion occasion);
  Caution CautionFor(const ModelVersions& model, const Version& version, Occasion occasion) const;
  absl::Status LoadVersion(ModelVersions& model, Version& version, Occasion occasion);
  // Fails if it cannot get as far as the model that it is to replace.
  absl::Status CatchUp(const ServedModel& fresh, const ServedModel* old) const;
  void NoteLoaded(ServedModel& fresh, const ModelFiles& files, Clock::duration took,
                  Version& version);
  void Report(Version& version, const absl::Status& trouble);
  // If a model lacked only the memory that others took first, starts again in a better order.
  bool Repack(const std::stop_token& stop);
  void RetireAll();
  void FreeRetired();
  const std::string& Resolve(const std::string& name) const;
  // The version of the root's own model that has this name as its number, if it is serving.
  std::shared_ptr<const ServedModel> FindRootVersion(const std::string& name) const;
  absl::Status NoSuchModel(const std::string& name) const;

  const std::filesystem::path root_;
  const Waits waits_;
  const bool needs_every_model_;
  ServerObserver& observer_;

  // Held for the whole of any change, so its holder may read the models freely.
  std::mutex change_mutex_;
  Loader loader_;
  bool scanned_ = false;  // Since the last LoadPending.
  std::set<std::string> notes_;
  // Unloaded models whose files are gone, and until when they stay unloaded if those come back.
  std::map<std::string, Version::Time> unloaded_until_;
  // Freeing GPU memory waits for the whole device, so it is not left to a model's last request.
  Models retired_;
  MemoryBudget budget_;

  // Held to follow updates, and to replace a model, so that none goes back to an earlier update.
  std::mutex updates_mutex_;

  // Held briefly, to read or write those below.
  mutable std::shared_mutex models_mutex_;
  std::map<std::string, ModelVersions> models_;
  std::string versioned_root_;  // See Scan.
  std::string flat_root_;       // See Scan.
  bool started_ = false;
  std::chrono::steady_clock::time_point ready_by_;
};

}  // namespace fenc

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
  // How long files must stay as they are, or stay away, to be believed. At start-up, and for a
  // model that a client asks to have loaded, they are believed at once.
  using Settle = std::chrono::nanoseconds;

  Repository(std::filesystem::path root, Loader loader, const MemoryBudget& budget, Settle settle,
             ServerObserver& observer)
      : root_(std::move(root)),
        settle_(settle),
        observer_(observer),
        loader_(std::move(loader)),
        budget_(budget) {}

  // Notes what is new, changed or gone. What is new or changed is LOADING until LoadPending.
  absl::Status Scan();

  // Loads what Scan found, and returns the first failure. A version that fails leaves the old one
  // serving, and is tried again once its files change or, if it lacked memory, some is freed.
  absl::Status LoadPending(const std::stop_token& stop = {});

  // Scans, and loads this model even if it is unchanged or was unloaded.
  absl::Status Load(const std::string& name);
  // The model stays unloaded until Load.
  absl::Status Unload(const std::string& name);

  // An empty version means the newest that is serving.
  absl::StatusOr<std::shared_ptr<const Model>> Find(const std::string& name,
                                                    const std::string& version) const;
  // Every version of the model, or with no name of every model.
  Models Serving(const std::string& name = "") const;
  std::vector<ModelStatus> Index() const;

  // The first loading is over, and there is a model to serve.
  bool Ready() const;

 private:
  using Wanted = std::map<std::string, std::vector<ModelSource>>;

  absl::Status ScanLocked();
  absl::StatusOr<Wanted> Survey();
  bool DropsAServingVersion(const Wanted& wanted) const;
  void Want(const std::string& name, const std::vector<ModelSource>& versions);
  absl::Status LoadPendingOf(ModelVersions& model, Settle settle);
  absl::Status LoadVersion(Version& version, Settle settle);
  void FreeRetired();
  absl::Status NoSuchModel(const std::string& name) const;

  const std::filesystem::path root_;
  const Settle settle_;
  ServerObserver& observer_;

  // Held for the whole of any change, so its holder may read the models freely.
  std::mutex change_mutex_;
  Loader loader_;
  std::optional<bool> is_one_model_;
  std::set<std::string> notes_;
  // Freeing GPU memory waits for the whole device, so it is not left to a model's last request.
  Models retired_;
  MemoryBudget budget_;

  // Held briefly, to read or write the two below.
  mutable std::shared_mutex models_mutex_;
  std::map<std::string, ModelVersions> models_;
  bool started_ = false;
};

}  // namespace fenc

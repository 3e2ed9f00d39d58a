// The models being served: finds them, loads them, publishes them and retires them.
#pragma once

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

#include "server/models/model.h"
#include "server/models/scan.h"
#include "server/onnx/model_files.h"

namespace fenc {

struct ModelStatus {
  std::string name;
  std::string version;
  std::string state;  // LOADING, READY or UNAVAILABLE.
  std::string reason;
};

// Safe for any number of threads. Loading never holds up the calls that only look.
class Repository {
 public:
  Repository(std::filesystem::path root, const PlanOptions& defaults, Backends backends,
             ServerObserver& observer);

  // Notes what is new, changed or gone. What is new or changed is LOADING until LoadPending.
  absl::Status Scan();

  // Loads what Scan found, and returns the first failure. A model that fails leaves its old version
  // serving, and is tried again once its files change.
  absl::Status LoadPending(const std::stop_token& stop = {});

  // Scans, and loads this model even if it is unchanged or was unloaded.
  absl::Status Load(const std::string& name);
  // The model stays unloaded until Load.
  absl::Status Unload(const std::string& name);

  // An empty version means the one being served.
  absl::StatusOr<std::shared_ptr<const Model>> Find(const std::string& name,
                                                    const std::string& version) const;
  std::vector<std::shared_ptr<const Model>> Serving() const;
  std::vector<ModelStatus> Index() const;

  // The first loading is over, and there is a model to serve.
  bool Ready() const;

 private:
  struct Entry {
    enum class State { kPending, kLoaded, kFailed, kUnloaded };

    ModelSource source;  // The newest version found, which `state` is about.
    State state = State::kPending;
    std::string reason;
    ModelFiles files;
    std::shared_ptr<const Model> serving;  // May be an older one.
  };

  absl::Status ScanLocked();
  absl::Status LoadLocked(Entry& entry);
  void Retire(Entry& entry);
  void FreeRetired();
  absl::Status NoSuchModel(const std::string& name) const;

  const std::filesystem::path root_;
  const PlanOptions defaults_;
  const Backends backends_;
  ServerObserver& observer_;

  // Held for the whole of any change, so its holder may read the entries freely.
  std::mutex change_mutex_;
  std::set<std::string> notes_;
  // Freeing GPU memory waits for the whole device, so it is not left to a model's last request.
  std::vector<std::shared_ptr<const Model>> retired_;

  // Held briefly, to read or write the two below.
  mutable std::shared_mutex entries_mutex_;
  std::map<std::string, Entry> entries_;
  bool started_ = false;
};

}  // namespace fenc

// The versions of one model: which are wanted, which are serving, and which to let go.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "server/models/model.h"
#include "server/models/scan.h"
#include "server/onnx/model_files.h"

namespace fenc {

using Models = std::vector<std::shared_ptr<const Model>>;

struct ModelStatus {
  std::string name;
  std::string version;
  std::string state;  // LOADING, READY or UNAVAILABLE.
  std::string reason;
};

struct Version {
  ModelSource source;
  bool wanted = true;
  bool pending = true;   // Its files are new or have changed.
  absl::Status failure;  // Of the last try, which may have left an earlier one serving.
  std::shared_ptr<void> failure_series;
  ModelFiles files;
  std::shared_ptr<const Model> serving;
};

struct ModelVersions {
  // These become the wanted ones.
  void Want(const std::vector<ModelSource>& sources);
  std::vector<ModelSource> WantedSources() const;

  // A version that is no longer wanted goes on serving in the place of one that cannot yet.
  void Trim(Models& retired);

  // An empty version means the newest that is serving.
  absl::StatusOr<std::shared_ptr<const Model>> Find(const std::string& version) const;
  void AddToIndex(std::vector<ModelStatus>& index) const;

  std::map<int64_t, Version> by_number;  // Never empty.
  bool unloaded = false;
};

}  // namespace fenc

// The versions of one model: which are wanted, which are serving, and which to let go.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/onnx/model_files.h"
#include "engine/repository/choice.h"
#include "engine/repository/scan.h"
#include "engine/repository/settings_watch.h"
#include "server/models/served_model.h"

namespace fenc {

using Models = std::vector<std::shared_ptr<const ServedModel>>;

struct ModelStatus {
  std::string name;
  std::string version;
  std::string state;  // LOADING, READY or UNAVAILABLE.
  std::string reason;
};

struct Version {
  using Time = std::chrono::steady_clock::time_point;

  ModelSource source;
  bool wanted = true;
  bool pending = true;                  // Its files are new or have changed.
  bool retry = false;                   // They have not, but its failure may have passed.
  std::optional<Time> gone_since;       // While it serves with no files.
  std::optional<Time> displaced_since;  // While its file is gone, and another would take its place.

  // Of the last try, which may have left an earlier one serving.
  absl::Status failure;
  ModelFiles files;
  int64_t peak_bytes = 0;
  Time next_retry;

  // What the log and the metrics were last told.
  absl::Status reported;
  std::shared_ptr<void> failure_series;

  std::shared_ptr<const ServedModel> serving;
  ModelSource served_source;
  ModelFiles served_files;
  // The files before a new copy of the same .onnx file came, and until when its data may follow.
  ModelFiles earlier_files;
  Time earlier_until;
};

struct ModelVersions {
  // For `patience`, keeps a serving version whose file has vanished from being replaced by another
  // file that lay beside it. It looks at files, and changes nothing that requests read.
  void HoldDisplaced(Choice& fresh, std::chrono::nanoseconds patience);

  // Takes a scan's choice. A serving version that it lacks stays a candidate for `patience`.
  void Choose(Choice fresh, std::chrono::nanoseconds patience);

  // Wants candidates until enough of them are serving or may yet load, and lets the others go. One
  // that is no longer wanted goes on serving in the place of one that cannot yet.
  void Arrange(Models& retired);

  Version* NextToLoad();
  bool IsServing() const;
  // Whether anything serves, or may yet, if this version does not load.
  bool HasAlternativeTo(const Version& version) const;
  // The version's own failure, or else the trouble with the model's settings or its updates.
  absl::Status TroubleOf(const Version& version) const;

  // An empty version means the newest that is serving.
  absl::StatusOr<std::shared_ptr<const ServedModel>> Find(const std::string& version) const;
  void AddToIndex(std::vector<ModelStatus>& index) const;

  FoundModel found;
  SettingsWatch settings;
  absl::Status settings_trouble;  // While the last good ones are in force.
  Choice choice;
  std::map<int64_t, Version> by_number;  // Empty only if there are no candidates.
  bool unloaded = false;
  bool awaited = false;  // Its files were in motion at start-up, and it has not served yet.
};

}  // namespace fenc

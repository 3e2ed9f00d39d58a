// Follows one model's settings files, and keeps the last good ones in force while they are not.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "engine/onnx/model_files.h"
#include "engine/repository/scan.h"
#include "engine/repository/wholeness.h"

namespace fenc {

class SettingsWatch {
 public:
  // Reads the files if they have changed. The result is ABORTED while they seem to be in motion:
  // being written, emptied, cut short or gone. With no waits, any valid files are believed.
  absl::Status Update(const FoundModel& model, const Waits& waits, std::vector<std::string>& notes);

  // Nothing until the files have been good once.
  const std::optional<SettingsText>& last_good() const { return last_good_; }

  // Whether the files have changed since Update.
  bool Changed() const { return files_.Changed(); }

 private:
  absl::Status Read(const FoundModel& model, const Waits& waits, std::vector<std::string>& notes);

  ModelFiles files_;
  std::string yaml_name_;
  absl::Status status_;
  std::optional<SettingsText> last_good_;
  std::filesystem::path good_yaml_;  // Where the last good ones were read from.
  // Since when the files have held `doubted_`, which may be what is left of the last good ones.
  std::optional<SettingsText> doubted_;
  std::chrono::steady_clock::time_point doubted_since_;
};

}  // namespace fenc

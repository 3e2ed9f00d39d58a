// Which of a model's versions should serve.
#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/onnx/model_files.h"
#include "engine/repository/scan.h"

namespace fenc {

// The first `count` candidates that load are served.
struct Choice {
  // Models load in the order of this, as a replica that saw them arrive loaded them. If they do not
  // all fit in memory, the same ones are then left out.
  auto LoadOrder() const { return std::pair(optional, written); }

  std::vector<ModelSource> candidates;  // The newest first. Empty if there is no model yet.
  int64_t count = 1;
  bool pinned = false;
  bool optional = false;    // See FoundModel.
  FileStamp::Time written;  // Of the oldest version.
};

// A pinned version that is missing has that as its problem. With no settings, the only candidate
// has the reason as its problem.
Choice ChooseVersions(const FoundModel& model, const absl::StatusOr<SettingsText>& text,
                      std::vector<std::string>& notes, bool follow_pins = true);

}  // namespace fenc

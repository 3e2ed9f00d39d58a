// Tells a model's files that are whole from those that are being copied, or that are of different
// generations. Both kinds parse well, and the second would give wrong values.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "engine/onnx/model_files.h"

namespace fenc {

struct Waits {
  // How long files must be still before they are used.
  std::chrono::nanoseconds settle{};
  // How long files must stay away, or stay as they are when in doubt, before that is believed.
  std::chrono::nanoseconds patience{};
};

// As a server with the default polling period has them, for a load that nothing will try again.
inline constexpr Waits kUsualWaits{.patience = std::chrono::minutes(1)};

// What is at stake in one load.
struct Caution {
  Waits waits;
  bool starting = false;         // Files that load are used at once, unless data lacks a checksum.
  bool has_alternative = false;  // Another version, or this one as it was, can serve instead.
  bool trusts_holes = false;     // A client has asked for this load.
  const ModelFiles* served = nullptr;  // What this version is being served from, if it is.
};

absl::Status StillChanging();

// Sleeps until the files' last change is `settle` old. ABORTED if they have changed again.
absl::Status AwaitSettling(const ModelFiles& files, std::chrono::nanoseconds settle);

// ABORTED if any of the files is open for writing.
absl::Status CheckNoWriter(const ModelFiles& files);

// Whether some external data has no checksum.
bool HasUncheckedData(const ModelFiles& files);

// Whether `files` differ from `served` only by a new copy of the same .onnx file. Its new data may
// follow, and the two then count as one change.
bool IsSameModelAgain(const ModelFiles& files, const ModelFiles& served);

// Weighs the clues for the files that have no checksum. ABORTED if they should not be served yet,
// and INVALID_ARGUMENT if waiting will not help. A doubt that is overruled adds a warning.
absl::Status CheckWhole(const ModelFiles& files, const Caution& caution,
                        std::vector<std::string>& warnings);

}  // namespace fenc

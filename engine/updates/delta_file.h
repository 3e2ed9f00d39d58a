// One update as it is stored. docs/updates.md gives the format, which every release must go on
// reading.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/updates/changes.h"

namespace fenc {

inline constexpr int64_t kMaxDeltaBytes = int64_t{2} << 30;

// How far a model has been updated.
struct UpdatePosition {
  using Time = std::chrono::sys_time<std::chrono::microseconds>;

  std::string lineage;  // Names the model's file as it was before any update.
  int64_t number = 0;   // Of the last update. The first is 1.
  std::string id;       // That update's digest, or else the lineage.
  Time time;            // When it was written.
};

struct Delta {
  UpdatePosition position;  // After it. Its id is known once it has been encoded.
  std::string previous;     // The id of the position that it follows.
  std::vector<TableChanges> tables;
};

absl::StatusOr<std::string> EncodeDelta(const Delta& delta);

// DATA_LOSS if the bytes are damaged, and UNIMPLEMENTED if they are of a later format.
absl::StatusOr<Delta> DecodeDelta(std::string_view bytes);

}  // namespace fenc

// Keeps a loaded model in step with the updates in its folder.
#pragma once

#include <chrono>
#include <mutex>
#include <optional>

#include <absl/status/status.h>

#include "engine/updates/log.h"
#include "engine/updates/overlay.h"

namespace fenc {

class UpdateFollower {
 public:
  struct State {
    UpdatePosition position;  // What calls get.
    absl::Status trouble;     // Why it is not further on.
    // Loading the model again would give later answers, or the same ones faster.
    bool wants_reload = false;
    bool is_replaced = false;  // Its ONNX file is no longer the one that it was loaded from.
  };

  // `log` is at the position that the model was built with.
  UpdateFollower(const Model& model, UpdateLog log);

  // For one thread at a time. If the last update's file is gone for `patience`, it has been
  // withdrawn.
  void Poll(std::chrono::nanoseconds patience);

  // For any thread.
  State state() const;

 private:
  // Gives the trouble, if there is any.
  absl::Status Advance();
  absl::Status CheckLastIsThere(std::chrono::nanoseconds patience);

  UpdateLog log_;
  Overlay overlay_;
  std::optional<FileStamp> last_stamp_;  // Of the last update's file, when that was read.
  std::optional<std::chrono::steady_clock::time_point> gone_since_;
  bool must_reload_ = false;  // No further update can be taken.

  mutable std::mutex mutex_;
  State state_;
};

}  // namespace fenc

// The CPU, standing in for a device that a test can watch, hold up or make fail.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/runtime/backend.h"

namespace fenc {

struct FakeOptions {
  int cores = 1;
  std::optional<Cost> cost;  // Of every step, whatever its size.
  bool has_pinned_memory = false;
  // Called before each step, on its thread. An error is what the stream's Wait then gives.
  std::function<absl::Status(const Step&)> before_step;
  std::function<absl::Status()> on_wait;
};

std::shared_ptr<Backend> MakeFakeBackend(FakeOptions options);

}  // namespace fenc

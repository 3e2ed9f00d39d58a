// The parts of the server that each of its listeners serves.
#pragma once

#include <chrono>
#include <span>
#include <string>

#include <absl/status/status.h>

#include "server/serving/health.h"
#include "server/serving/infer_parts.h"
#include "server/serving/secrets.h"

namespace fenc {

struct ListenerOptions {
  using Seconds = std::chrono::duration<double>;

  bool allow_model_control = false;
  Seconds max_connection_age{300};  // 0 is for ever.
  Seconds exit_timeout{20};
};

struct ListenerParts {
  // Loads or unloads a model for a client, whose request has parameters of these names. It blocks.
  absl::Status Control(absl::Status (Repository::*action)(const std::string&),
                       const std::string& model, std::span<const std::string> parameters) const;

  InferParts infer;
  Health& health;
  const Secrets& secrets;
  ListenerOptions options;
};

}  // namespace fenc

#include "server/serving/listener_parts.h"

#include "base/status.h"

namespace fenc {

absl::Status ListenerParts::Control(absl::Status (Repository::*action)(const std::string&),
                                    const std::string& model,
                                    std::span<const std::string> parameters) const {
  if (!options.allow_model_control)
    return absl::PermissionDeniedError("loading and unloading need --allow-model-control");
  for (const std::string& name : parameters) {
    if (name == "config" || name.starts_with("file:"))
      return Invalid("models come from the repository alone; a request cannot carry files");
  }
  absl::Status status = (infer.repository.*action)(model);
  health.Update();
  return status;
}

}  // namespace fenc

// Builds one version of a model beside those that are serving, without disturbing them.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "server/models/load.h"

namespace fenc {

// For one thread at a time.
class Loader {
 public:
  Loader(PlanOptions defaults, Backends backends)
      : defaults_(std::move(defaults)), backends_(std::move(backends)) {}

  // The result is warm. It is ABORTED if its files changed while they were read, or before they had
  // settled.
  absl::StatusOr<std::shared_ptr<ServedModel>> Load(const ModelSource& source, Attempt& attempt);

 private:
  absl::StatusOr<std::shared_ptr<ServedModel>> Build(const ModelSource& source, Attempt& attempt);

  const PlanOptions defaults_;
  const Backends backends_;
  std::unique_ptr<Executor> executor_;  // Kept, as freeing one waits for the whole GPU.
};

}  // namespace fenc

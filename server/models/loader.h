// Builds one version of a model beside those that are serving, without disturbing them.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "server/models/load.h"

namespace fenc {

class Loader {
 public:
  Loader(PlanOptions defaults, Engine engine)
      : defaults_(std::move(defaults)), engine_(std::move(engine)) {}

  // The result is warm. It is ABORTED if its files changed while they were read, or before they had
  // settled.
  absl::StatusOr<std::shared_ptr<ServedModel>> Load(const ModelSource& source,
                                                    Attempt& attempt) const;

 private:
  const PlanOptions defaults_;
  const Engine engine_;
};

}  // namespace fenc

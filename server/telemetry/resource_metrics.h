// What the whole server uses of the host and the GPU, read at each scrape.
#pragma once

#include <utility>
#include <vector>

#include <prometheus/collectable.h>

#include "engine/runtime/backend.h"
#include "server/serving/admission.h"

namespace fenc {

class ResourceMetrics final : public prometheus::Collectable {
 public:
  ResourceMetrics(const Admission& admission, Backends backends)
      : admission_(admission), backends_(std::move(backends)) {}

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  const Admission& admission_;
  const Backends backends_;
};

}  // namespace fenc

// The host memory of the whole server, read at each scrape.
#pragma once

#include <vector>

#include <prometheus/collectable.h>

#include "server/serving/admission.h"

namespace fenc {

class MemoryMetrics final : public prometheus::Collectable {
 public:
  explicit MemoryMetrics(const Admission& admission) : admission_(admission) {}

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  const Admission& admission_;
};

}  // namespace fenc

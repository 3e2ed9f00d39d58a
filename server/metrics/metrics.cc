#include "server/metrics/metrics.h"

#include <algorithm>
#include <iterator>

namespace fenc {

Metrics::Metrics() : unrouted_(registry_, {{"model", ""}, {"version", ""}}) {
  auto& loads = prometheus::BuildCounter()
                    .Name("fenc_model_loads_total")
                    .Help("Attempts to load a model.")
                    .Register(registry_);
  loads_ = &loads.Add({{"result", "success"}});
  failed_loads_ = &loads.Add({{"result", "failure"}});
}

std::shared_ptr<ModelObserver> Metrics::ModelLoaded(const std::string& name,
                                                    const std::string& version, const Plan& plan) {
  const prometheus::Labels labels = {{"model", name}, {"version", version}};
  auto model = std::make_shared<ModelMetrics>(labels, plan);
  loads_->Increment();
  const std::lock_guard lock(mutex_);
  std::erase_if(models_, [](const auto& entry) { return entry.second.expired(); });
  models_[labels] = model;
  return model;
}

// Prometheus wants each family once, so the models' families are merged by name.
std::vector<prometheus::MetricFamily> Metrics::Collect() const {
  std::vector<prometheus::MetricFamily> families = registry_.Collect();
  const std::lock_guard lock(mutex_);
  for (const auto& [labels, weak] : models_) {
    const std::shared_ptr<const ModelMetrics> model = weak.lock();
    if (model == nullptr) continue;
    for (prometheus::MetricFamily& family : model->Collect()) {
      const auto same = std::ranges::find(families, family.name, &prometheus::MetricFamily::name);
      if (same == families.end()) {
        families.push_back(std::move(family));
      } else {
        std::ranges::move(family.metric, std::back_inserter(same->metric));
      }
    }
  }
  return families;
}

}  // namespace fenc

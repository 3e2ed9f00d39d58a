#include "server/metrics/metrics.h"

#include <algorithm>
#include <iterator>

namespace fenc {
namespace {

const char* ReasonOf(absl::StatusCode code) {
  if (code == absl::StatusCode::kResourceExhausted) return "memory";
  if (code == absl::StatusCode::kUnimplemented) return "unsupported";
  if (code == absl::StatusCode::kAborted) return "changing";
  if (code == absl::StatusCode::kInvalidArgument) return "invalid";
  return "device";
}

// Prometheus wants each family once, so the sources' families are merged by name.
template <typename Sources>
void Merge(const Sources& sources, std::vector<prometheus::MetricFamily>& families) {
  for (const auto& [labels, weak] : sources) {
    const auto source = weak.lock();
    if (source == nullptr) continue;
    for (prometheus::MetricFamily& family : source->Collect()) {
      const auto same = std::ranges::find(families, family.name, &prometheus::MetricFamily::name);
      if (same == families.end()) {
        families.push_back(std::move(family));
      } else {
        std::ranges::move(family.metric, std::back_inserter(same->metric));
      }
    }
  }
}

}  // namespace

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

std::shared_ptr<void> Metrics::LoadFailed(const std::string& name, const std::string& version,
                                          absl::StatusCode code) {
  const prometheus::Labels labels = {{"model", name}, {"version", version}};
  auto failure = std::make_shared<prometheus::Registry>();
  prometheus::BuildGauge()
      .Name("fenc_model_load_failed")
      .Help("1 while the last attempt to load a version stands as failed.")
      .Labels(labels)
      .Register(*failure)
      .Add({{"reason", ReasonOf(code)}})
      .Set(1);
  failed_loads_->Increment();
  const std::lock_guard lock(mutex_);
  std::erase_if(failures_, [](const auto& entry) { return entry.second.expired(); });
  failures_[labels] = failure;
  return failure;
}

std::vector<prometheus::MetricFamily> Metrics::Collect() const {
  std::vector<prometheus::MetricFamily> families = registry_.Collect();
  const std::lock_guard lock(mutex_);
  Merge(models_, families);
  Merge(failures_, families);
  return families;
}

}  // namespace fenc

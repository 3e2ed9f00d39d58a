#include "server/telemetry/metrics.h"

#include <algorithm>
#include <iterator>

namespace fenc {
namespace {

const char* ReasonOf(absl::StatusCode code) {
  if (code == absl::StatusCode::kResourceExhausted) return "memory";
  if (code == absl::StatusCode::kUnimplemented) return "unsupported";
  if (code == absl::StatusCode::kAborted) return "changing";
  if (code == absl::StatusCode::kInternal || code == absl::StatusCode::kUnavailable)
    return "device";
  return "invalid";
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
  auto& secrets =
      prometheus::BuildGauge()
          .Name("fenc_secret_reload_failed")
          .Help("1 while a secret's files cannot be used, and earlier ones stay in force.")
          .Register(registry_);
  tokens_failed_ = &secrets.Add({{"secret", "tokens"}});
  certificates_failed_ = &secrets.Add({{"secret", "certificates"}});
}

void Metrics::SecretsReread(bool tokens_ok, bool certificates_ok) {
  tokens_failed_->Set(tokens_ok ? 0 : 1);
  certificates_failed_->Set(certificates_ok ? 0 : 1);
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
  // The backlog is shown as the model's that was asked for last. Over many scrapes, each model then
  // gets its share.
  std::shared_ptr<ModelMetrics> latest;
  for (const auto& [labels, weak] : models_) {
    const std::shared_ptr<ModelMetrics> model = weak.lock();
    if (model != nullptr && (latest == nullptr || model->last_arrival() > latest->last_arrival()))
      latest = model;
  }
  const int64_t backlog = backlog_;
  if (latest != nullptr) latest->AddPending(backlog);
  Merge(models_, families);
  if (latest != nullptr) latest->AddPending(-backlog);
  Merge(failures_, families);
  return families;
}

}  // namespace fenc

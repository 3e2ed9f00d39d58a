#include "server/telemetry/model_metrics.h"

#include <utility>

namespace fenc {
namespace {

template <typename Metric>
prometheus::Family<Metric>& AddFamily(prometheus::Registry& registry, const char* name,
                                      const char* help, const prometheus::Labels& labels) {
  return prometheus::detail::Builder<Metric>().Name(name).Help(help).Labels(labels).Register(
      registry);
}

prometheus::Histogram::BucketBoundaries LatencyBuckets() {
  return {10e-6, 25e-6, 50e-6,  100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 10e-3,
          25e-3, 50e-3, 100e-3, 250e-3, 500e-3, 1,      2.5,  5,      10};
}

prometheus::Histogram::BucketBoundaries RowBuckets() {
  return {1, 2, 4, 8, 16, 32, 64, 256, 1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 20, 1 << 24};
}

}  // namespace

RequestCounter::RequestCounter(prometheus::Registry& registry, const prometheus::Labels& labels)
    : family_(AddFamily<prometheus::Counter>(registry, "fenc_requests_total",
                                             "Inference requests answered, by gRPC status code.",
                                             labels)),
      successes_(CounterFor(absl::StatusCode::kOk)) {}

void RequestCounter::Count(absl::StatusCode code) {
  (code == absl::StatusCode::kOk ? successes_ : CounterFor(code)).Increment();
}

prometheus::Counter& RequestCounter::CounterFor(absl::StatusCode code) {
  return family_.Add({{"code", absl::StatusCodeToString(code)}});
}

ModelMetrics::ModelMetrics(const prometheus::Labels& labels, const Plan& plan)
    : requests_(registry_, labels),
      pending_(AddFamily<prometheus::Gauge>(registry_, "fenc_pending_requests",
                                            "Requests that have arrived and are not yet answered.",
                                            labels)
                   .Add({})),
      duration_(AddFamily<prometheus::Histogram>(
                    registry_, "fenc_request_duration_seconds",
                    "Time from a request's arrival until its reply is ready.", labels)
                    .Add({}, LatencyBuckets())),
      batch_rows_(AddFamily<prometheus::Histogram>(
                      registry_, "fenc_batch_rows",
                      "Rows in each run of the model, which may be for several requests.", labels)
                      .Add({}, RowBuckets())),
      update_(AddFamily<prometheus::Gauge>(registry_, "fenc_table_update",
                                           "The number of the last update that the tables have.",
                                           labels)
                  .Add({})),
      update_age_(AddFamily<prometheus::Gauge>(registry_, "fenc_table_update_age_seconds",
                                               "Time since that update was written.", labels)),
      new_keys_(plan.tables.size()),
      new_misses_(plan.tables.size()) {
  auto& devices =
      AddFamily<prometheus::Counter>(registry_, "fenc_device_requests_total",
                                     "Requests that ran, by whether they used the GPU.", labels);
  for (const Device device : kDevices)
    devices_[device] = &devices.Add({{"device", NameOf(device)}});
  auto& stages = AddFamily<prometheus::Histogram>(registry_, "fenc_stage_duration_seconds",
                                                  "Time in each stage of a request.", labels);
  for (size_t i = 0; i < stages_.size(); ++i) {
    stages_[i] = &stages.Add({{"stage", kStageNames[i]}}, LatencyBuckets());
  }

  AddFamily<prometheus::Gauge>(
      registry_, "fenc_cpu_fallback_nodes",
      "Nodes that ONNX Runtime runs, or that are on the CPU although the model is on the GPU.",
      labels)
      .Add({})
      .Set(static_cast<double>(plan.fallbacks.size()));

  auto& keys = AddFamily<prometheus::Counter>(registry_, "fenc_lookup_keys_total",
                                              "Keys looked up in a table.", labels);
  auto& misses = AddFamily<prometheus::Counter>(registry_, "fenc_lookup_misses_total",
                                                "Keys looked up that the table lacks.", labels);
  auto& bytes = AddFamily<prometheus::Gauge>(registry_, "fenc_table_bytes",
                                             "Memory that a table's index holds.", labels);
  for (const PlanTable& table : plan.tables) {
    const prometheus::Labels names = {{"table", table.name}, {"feature", table.feature}};
    tables_.push_back({&keys.Add(names), &misses.Add(names)});
    bytes.Add({{"table", table.name}, {"device", NameOf(table.device)}})
        .Set(static_cast<double>(table.bytes));
    if (!plan.also_on_cpu || table.device == Device::kCpu) continue;
    bytes.Add({{"table", table.name}, {"device", NameOf(Device::kCpu)}})
        .Set(static_cast<double>(table.host_copy_bytes));
  }
}

std::vector<prometheus::MetricFamily> ModelMetrics::Collect() {
  std::unique_lock lock(lookups_mutex_);
  for (size_t i = 0; i < tables_.size(); ++i) {
    tables_[i].keys->Increment(static_cast<double>(std::exchange(new_keys_[i], 0)));
    tables_[i].misses->Increment(static_cast<double>(std::exchange(new_misses_[i], 0)));
  }
  lock.unlock();
  if (update_.Value() > 0) {
    const std::chrono::duration<double> age =
        std::chrono::system_clock::now() - update_written_.load();
    update_age_.Add({}).Set(age.count());
  }
  return registry_.Collect();
}

void ModelMetrics::TablesUpdated(int64_t number, std::chrono::system_clock::time_point written) {
  update_written_ = written;
  update_.Set(static_cast<double>(number));
}

void ModelMetrics::RequestArrived() {
  pending_.Increment();
  last_arrival_.store(std::chrono::steady_clock::now(), std::memory_order_relaxed);
}

void ModelMetrics::RequestFinished(const RequestReport& report) {
  requests_.Count(report.code);
  duration_.Observe(report.total.count());
  for (size_t i = 0; i < stages_.size(); ++i) {
    if (report.stages[i]) stages_[i]->Observe(report.stages[i]->count());
  }
  if (!report.keys.empty()) {
    const std::lock_guard lock(lookups_mutex_);
    for (size_t i = 0; i < report.keys.size(); ++i) {
      new_keys_[i] += report.keys[i];
      new_misses_[i] += report.unknown_keys[i];
    }
  }
  if (report.device) devices_[*report.device]->Increment();
  if (report.batch_rows) batch_rows_.Observe(static_cast<double>(*report.batch_rows));
  pending_.Decrement();
}

}  // namespace fenc

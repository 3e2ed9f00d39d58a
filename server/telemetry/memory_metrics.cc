#include "server/telemetry/memory_metrics.h"

#include <unistd.h>

#include <fstream>

#include <prometheus/metric_family.h>

namespace fenc {
namespace {

int64_t ResidentBytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * getpagesize();
}

prometheus::MetricFamily Gauge(const char* name, const char* help, int64_t value) {
  prometheus::ClientMetric sample;
  sample.gauge.value = static_cast<double>(value);
  return {name, help, prometheus::MetricType::Gauge, {sample}};
}

}  // namespace

std::vector<prometheus::MetricFamily> MemoryMetrics::Collect() const {
  return {Gauge("process_resident_memory_bytes", "Host memory in use.", ResidentBytes()),
          Gauge("fenc_in_flight_bytes", "Host memory held by requests and unsent replies.",
                admission_.held_bytes())};
}

}  // namespace fenc

#include "server/telemetry/resource_metrics.h"

#include <unistd.h>

#include <ctime>
#include <fstream>

#include <prometheus/metric_family.h>

namespace fenc {
namespace {

using Families = std::vector<prometheus::MetricFamily>;
using Samples = std::vector<prometheus::ClientMetric>;

int64_t ResidentBytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * getpagesize();
}

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Its family's type says which of the two fields is read.
template <typename Number>
prometheus::ClientMetric Sample(Number value,
                                std::vector<prometheus::ClientMetric::Label> labels = {}) {
  prometheus::ClientMetric sample{.label = std::move(labels)};
  sample.counter.value = sample.gauge.value = static_cast<double>(value);
  return sample;
}

prometheus::MetricFamily Gauge(const char* name, const char* help, Samples samples) {
  return {name, help, prometheus::MetricType::Gauge, std::move(samples)};
}

prometheus::MetricFamily Counter(const char* name, const char* help, Samples samples) {
  return {name, help, prometheus::MetricType::Counter, std::move(samples)};
}

Families GpuFamilies(const GpuUsage& gpu) {
  const auto of_pools = [&](int64_t PoolUsage::* figure) -> Samples {
    return {Sample(gpu.pool.*figure, {{"pool", "gpu"}}),
            Sample(gpu.pinned_pool.*figure, {{"pool", "pinned"}})};
  };
  return {
      Gauge("fenc_gpu_memory_total_bytes", "The GPU's memory.", {Sample(gpu.total_bytes)}),
      Gauge("fenc_gpu_memory_used_bytes", "The GPU's memory that any process holds.",
            {Sample(gpu.used_bytes)}),
      Counter("fenc_gpu_busy_seconds_total", "Time with work queued or running on the GPU.",
              {Sample(gpu.busy.count())}),
      Gauge("fenc_pool_size_bytes", "A pool of working memory.", of_pools(&PoolUsage::size_bytes)),
      Gauge("fenc_pool_used_bytes", "The part of a pool that requests hold.",
            of_pools(&PoolUsage::used_bytes)),
      Counter("fenc_pool_exhausted_total", "Times that a call found no room in a pool.",
              of_pools(&PoolUsage::exhaustions))};
}

}  // namespace

Families ResourceMetrics::Collect() const {
  Backend* const cuda = backends_.cuda.get();
  // Counted first: once the GPU has decoded a file, its usage tells with which decoder.
  const int64_t by_gpu = cuda != nullptr ? cuda->image_files().decoded.load() : 0;
  const int64_t passed_on = cuda != nullptr ? cuda->image_files().passed_on.load() : 0;
  const std::optional<GpuUsage> gpu = cuda != nullptr ? cuda->Usage() : std::nullopt;
  Families families = gpu ? GpuFamilies(*gpu) : Families();
  const bool hardware = gpu && gpu->uses_jpeg_hardware;
  families.insert(
      families.end(),
      {Gauge("process_resident_memory_bytes", "Host memory in use.", {Sample(ResidentBytes())}),
       Counter("process_cpu_seconds_total", "CPU time of all threads.", {Sample(CpuSeconds())}),
       Gauge("fenc_in_flight_bytes", "Host memory held by requests and unsent replies.",
             {Sample(admission_.held_bytes())}),
       Counter("fenc_images_decoded_total", "Image files decoded.",
               {Sample(backends_.cpu->image_files().decoded.load(), {{"decoder", "cpu"}}),
                Sample(hardware ? by_gpu : 0, {{"decoder", "gpu_hardware"}}),
                Sample(hardware ? 0 : by_gpu, {{"decoder", "gpu_cuda"}})}),
       Counter("fenc_image_decoder_fallbacks_total",
               "Files that were meant for the GPU's decoder, and that the CPU decoded.",
               {Sample(passed_on)})});
  return families;
}

}  // namespace fenc

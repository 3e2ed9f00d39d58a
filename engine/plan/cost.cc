// Every figure is rounded from the benchmarks in docs/performance.md. Bare ones are in nanoseconds.

#include "engine/plan/cost.h"

#include <algorithm>
#include <numeric>

#include "engine/codecs/image_file.h"
#include "engine/plan/binding.h"

namespace fenc {
namespace {

using std::chrono::microseconds;

constexpr Cost kHandOff = microseconds(110);  // To a worker, and back.
constexpr Cost kGpuRoundTrip = microseconds(25);
constexpr Cost kGpuLaunch = microseconds(5);
constexpr Cost kWakingThePool = microseconds(300);
constexpr Cost kByteOverBus{0.015};
constexpr Cost kByteCopied{0.1};
constexpr Cost kStringPacked{4};
constexpr double kColdStart = 2.4;       // A brief request runs on a core that has just woken.
constexpr double kShareOfHelpers = 0.7;  // Cores share their memory.

// A smaller share would not repay waking a thread.
constexpr Cost kMinShare = microseconds(100);
// Several, because cores are not equally fast or equally free.
constexpr int kSharesPerThread = 4;
constexpr int kCoresPerGpu = 50;

double Times(int64_t count, double each) { return static_cast<double>(count) * each; }

double OfOneKey(const PlanTable& table) {
  // By whether the index fits in the core's own cache, in the shared one, or in neither.
  const double probe = table.keys <= 50'000 ? 3 : table.keys <= 2'000'000 ? 8 : 14;
  return table.key_type == DataType::kBytes ? 2 * probe : probe;
}

struct Estimator {
  double operator()(const LookupStep& step) const { return Times(step.count, OfAllTables()); }
  double operator()(const ColumnsStep& step) const {
    return Times(step.rows, OfAllTables() + step.width + step.instructions);
  }
  double operator()(const MapStep& step) const { return Times(step.Elements(), 0.5); }
  double operator()(const PointwiseStep& step) const { return Times(step.elements, 5); }
  double operator()(const GatherStep& step) const { return Times(step.elements, 8); }
  double operator()(const AggregateStep& step) const {
    return Times(step.elements, Times(step.length + 1, 8));
  }
  double operator()(const MatMulStep& step) const {
    const double each = IsFloat(step.left.type) ? 0.03 + 0.3 / Times(step.columns, 1) : 1;
    return Times(step.elements, Times(step.inner + 4, each));
  }
  double operator()(const FilterStep& step) const {
    double taps = 1;
    for (int i = 0; i < step.axis_count; ++i) taps *= step.axes[i].taps;
    return Times(step.elements, step.tuned ? 0.5 + 0.4 * taps : 10 + 10 * taps);
  }
  double operator()(const ReduceStep& step) const {
    return Times(step.outer * step.length * step.inner, 0.4);
  }
  double operator()(const ConvolveStep& step) const {
    const bool depthwise = step.group_inputs == 1 && step.group_outputs == 1;
    const double each = depthwise ? 0.06 : 0.02 + 0.2 / Times(step.group_outputs, 1);
    return Times(step.output_pixels() * step.output_channels(),
                 Times(step.taps() * step.group_inputs + 2, each));
  }
  double operator()(const SampleStep& step) const {
    return Times(int64_t{step.images} * step.output_pixels, step.taps * (15.0 + step.channels));
  }
  double operator()(const LrnStep& step) const {
    return Times(int64_t{step.pixels} * step.channels, 2 + 0.2 * step.Last(0));
  }
  double operator()(const ResampleStep& step) const {
    const ResampleAxis& rows = step.rows;
    const double first_pass = Times(rows.end_read - rows.first_read, 1 + 0.2 * step.columns.taps);
    const double second_pass = Times(rows.size, 2 + 0.3 * rows.taps);
    return Times(step.images * step.columns.size, first_pass + second_pass);
  }

  double operator()(const HashStep& step) const { return Times(step.elements, 15); }
  double operator()(const ListStep& step) const {
    const bool counts = step.kind == ListStep::Kind::kCount;
    return Times(step.elements, counts ? Times(step.width, 0.2) : 6) +
           Times(step.lists.items, counts ? 4 : 0);
  }
  double operator()(const BagStep& step) const {
    return Times(step.lists.items, OfAllTables() + 5 + Times(step.width, 0.3)) +
           Times(step.lists.rows, 5 + Times(step.width, 0.2));
  }

  double OfAllTables() const {
    double total = 0;
    for (const int table : node.tables) total += OfOneKey(plan.tables[table]);
    return total;
  }

  const PlanNode& node;
  const Plan& plan;
};

}  // namespace

Cost CpuCostOf(const Step& step, const PlanNode& node, const Plan& plan) {
  return Cost(std::visit(Estimator{node, plan}, step));
}

int SharesFor(Cost cpu_cost, int threads) {
  const double most = threads == 1 ? 1 : threads * kSharesPerThread;
  return static_cast<int>(std::clamp(cpu_cost / kMinShare, 1.0, most));
}

// Steps that are on the CPU even in the GPU's plan count for neither side.
bool GpuIsSooner(const Binding& binding, int64_t input_bytes, int cores) {
  const Cost work = binding.cpu_cost.cuda;
  const Cost on_cpu = std::min(
      work * kColdStart, kHandOff + kWakingThePool + work / (1 + kShareOfHelpers * (cores - 1)));
  if (on_cpu <= kHandOff + kGpuRoundTrip) return false;
  const auto launches = std::ranges::count_if(
      binding.actions, [](const auto& action) { return std::holds_alternative<Launch>(action); });
  const int64_t bytes =
      std::reduce(binding.output_bytes.begin(), binding.output_bytes.end(), input_bytes);
  return kHandOff + kGpuRoundTrip + kGpuLaunch * launches + kByteOverBus * bytes +
             CostOfPacking(binding) <
         on_cpu;
}

Cost CostOfPacking(const Binding& binding) {
  int64_t strings = 0;
  for (const GpuText& text : binding.gpu_texts) strings += text.count;
  return kStringPacked * strings;
}

Cost CostOfCopying(int64_t bytes) { return kByteCopied * bytes; }

Cost CostToWorker(const PerDevice<Cost>& cpu_cost) {
  return cpu_cost.cpu + cpu_cost.cuda / kCoresPerGpu;
}

Cost CostOfDecoding(const ImageFile& file) {
  constexpr Cost kStart = microseconds(10);
  const double for_pixel = file.format == ImageFormat::kJpeg ? 1.0 + file.scans : 10;
  return kStart + Cost(Times(file.pixels(), for_pixel) + Times(std::ssize(file.bytes), 8));
}

}  // namespace fenc

// Every figure is in nanoseconds, rounded from the benchmarks in docs/performance.md.

#include "engine/plan/cost.h"

namespace fenc {
namespace {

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
  double operator()(const FilterStep& step) const {
    double taps = 1;
    for (int i = 0; i < step.axis_count; ++i) taps *= step.axes[i].taps;
    return Times(step.elements, step.tuned ? 0.5 + 0.4 * taps : 10 + 10 * taps);
  }
  double operator()(const ReduceStep& step) const {
    return Times(step.outer * step.length * step.inner, 0.4);
  }
  double operator()(const ConvolveStep& step) const {
    return Times(step.output_pixels() * step.output_channels(),
                 Times(step.taps() * step.group_inputs, 0.1 + 1 / Times(step.group_outputs, 1)));
  }
  double operator()(const SampleStep& step) const {
    return Times(int64_t{step.images} * step.output_pixels, step.taps * (15.0 + step.channels));
  }
  double operator()(const LrnStep& step) const {
    return Times(int64_t{step.pixels} * step.channels, 2 + 0.2 * step.Last(0));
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

}  // namespace fenc

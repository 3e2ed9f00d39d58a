// Times one table on one device, through the engine. `python -m bench.lookup` drives it.
//
//   fenc-lookup-bench FOLDER cpu|cuda [Google Benchmark flags]
//
// FOLDER holds model.onnx and raw arrays: keys and values, sorted by key, and for each distribution
// NAME.queries and NAME.expected.

#include <cstring>
#include <stdexcept>
#include <string>

#include <benchmark/benchmark.h>

#include "bench/common/gpu_baselines.h"
#include "bench/common/rig.h"

namespace fenc::bench {
namespace {

// One distribution's queries, and room for the results, on the device.
struct Workload {
  int64_t count;
  DeviceMemory queries;
  DeviceMemory results;
  HostBuffer expected;
};

class Bench {
 public:
  Bench(std::filesystem::path folder, Rig& rig) : folder_(std::move(folder)), rig_(rig) {}

  void RegisterAll() {
    for (const IndexKind kind : {IndexKind::kSorted, IndexKind::kHash}) {
      models_.push_back(rig_.Load(folder_, kind));
    }
    if (rig_.device() == Device::kCuda) {
      keys_ = rig_.Upload(Read("keys"));
      values_ = rig_.Upload(Read("values"));
      floor_array_ = rig_.Upload(HostBuffer::Allocate(table().keys * 16).value());
    }
    for (const std::string distribution : {"uniform", "zipf"}) {
      const HostBuffer expected = Read(distribution + ".expected");
      const Workload work{expected.size() / 8, rig_.Upload(Read(distribution + ".queries")),
                          rig_.Upload(HostBuffer::Allocate(expected.size()).value()), expected};
      for (const Model& model : models_) RegisterModel(distribution, work, model);
      if (rig_.device() == Device::kCuda) RegisterBaselines(distribution, work);
    }
  }

 private:
  const PlanTable& table() const { return models_[0].plan().tables[0]; }

  HostBuffer Read(const std::string& name) const { return ReadFile(folder_ / name); }

  void RegisterModel(const std::string& distribution, const Workload& work, const Model& model) {
    const PlanTable& facts = model.plan().tables[0];
    const TensorInfo& input = model.inputs()[0];
    const TensorView queries{input.name,
                             input.type.dtype,
                             {&work.count, 1},
                             work.queries.get(),
                             work.count * SizeOf(input.type.dtype),
                             rig_.memory()};
    const Call call = model.Prepare({queries}, {.output_memory = rig_.memory()}).value();
    const auto run = [this, work, call] {
      void* outputs[] = {work.results.get()};
      return rig_.TimeRequest(call, outputs);
    };
    Register(distribution + "/" + NameOf(facts.index), work, run, true, facts.bytes);
  }

  void RegisterBaselines(const std::string& distribution, const Workload& work) {
    const BaselineJob job{table().key_type,
                          keys_.get(),
                          reinterpret_cast<const int64_t*>(values_.get()),
                          floor_array_.get(),
                          table().keys,
                          work.queries.get(),
                          reinterpret_cast<int64_t*>(work.results.get()),
                          work.count,
                          rig_.stream().native_handle()};
    const auto timed = [this, job](void (*launch)(const BaselineJob&)) {
      return [this, job, launch] { return rig_.Time([&] { launch(job); }); };
    };
    Register(distribution + "/plain", work, timed(LaunchPlainSearch), true);
    Register(distribution + "/tight", work, timed(LaunchTightSearch), true);
    Register(distribution + "/floor", work, timed(LaunchRandomRead), false);
  }

  bool GivesExpectedResults(const Workload& work, const std::function<double()>& run) {
    rig_.stream().Zero(work.results.get(), work.expected.size());
    run();
    const HostBuffer got = rig_.Download(work.results, work.expected.size());
    return std::memcmp(got.data(), work.expected.data(), got.size()) == 0;
  }

  void Register(const std::string& name, const Workload& work, const std::function<double()>& run,
                bool check, int64_t bytes = 0) {
    if (check && !GivesExpectedResults(work, run)) throw std::runtime_error(name + " is wrong");
    const auto body = [=](benchmark::State& state) {
      run();  // Warms the caches.
      while (state.KeepRunning()) state.SetIterationTime(run());
      state.SetItemsProcessed(work.count);
      state.counters["bytes"] = static_cast<double>(bytes);
    };
    benchmark::RegisterBenchmark(name.c_str(), body)
        ->UseManualTime()
        ->Iterations(1)
        ->Repetitions(kRepetitions)
        ->ReportAggregatesOnly();
  }

  const std::filesystem::path folder_;
  Rig& rig_;
  std::vector<Model> models_;
  DeviceMemory keys_;
  DeviceMemory values_;
  DeviceMemory floor_array_;
};

}  // namespace
}  // namespace fenc::bench

int main(int argc, char** argv) {
  return fenc::bench::Main(argc, argv, [](const auto& folder, fenc::bench::Rig& rig) {
    auto bench = std::make_shared<fenc::bench::Bench>(folder, rig);
    bench->RegisterAll();
    return bench;
  });
}

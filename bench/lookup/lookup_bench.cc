// Times one table on one device, through the engine. `python -m bench.lookup` drives it.
//
//   fenc-lookup-bench FOLDER cpu|cuda [Google Benchmark flags]
//
// FOLDER holds model.onnx and raw arrays: keys and values, sorted by key, and for each distribution
// NAME.queries and NAME.expected. Each index is also timed after an update to 1% of its keys.

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include <benchmark/benchmark.h>

#include "bench/common/gpu_baselines.h"
#include "bench/common/rig.h"
#include "engine/updates/overlay.h"
#include "engine/updates/writer.h"

namespace fenc::bench {
namespace {

// One distribution's queries, and room for the results, on the device.
struct Workload {
  int64_t count;
  DeviceMemory queries;
  DeviceMemory results;
  HostBuffer expected;
};

// The update changes each value that is a multiple of 100.
int64_t Updated(int64_t value) { return value % 100 == 0 ? value + 1 : value; }

std::span<const int64_t> Integers(const HostBuffer& buffer) {
  return {buffer.data<int64_t>(), static_cast<size_t>(buffer.size() / 8)};
}

class Bench {
 public:
  Bench(std::filesystem::path folder, Rig& rig) : folder_(std::move(folder)), rig_(rig) {}

  void RegisterAll() {
    for (const IndexKind kind : {IndexKind::kSorted, IndexKind::kHash}) {
      models_.push_back(rig_.Load(folder_, kind));
      Update(updated_models_.emplace_back(rig_.Load(folder_, kind)));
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
      std::vector<int64_t> updated(work.count);
      std::ranges::transform(Integers(expected), updated.begin(), Updated);
      const Workload after{work.count, work.queries, work.results,
                           HostBuffer::Of(std::move(updated))};
      for (const Model& model : updated_models_)
        RegisterModel(distribution, after, model, "_updated");
      if (rig_.device() == Device::kCuda) RegisterBaselines(distribution, work);
    }
  }

 private:
  const PlanTable& table() const { return models_[0].plan().tables[0]; }

  HostBuffer Read(const std::string& name) const { return ReadFile(folder_ / name); }

  // As a server does, with no new index.
  void Update(const Model& model) {
    const std::vector<UpdatableTable> tables = UpdateWriter::Open(folder_)->tables();
    const HostBuffer all_keys = Read("keys");
    const HostBuffer all_values = Read("values");
    const int64_t key_bytes = SizeOf(tables[0].key_type);
    std::vector<char> keys;
    std::vector<int64_t> values;
    for (const char* key = all_keys.data<char>(); const int64_t value : Integers(all_values)) {
      if (Updated(value) != value) {
        keys.insert(keys.end(), key, key + key_bytes);
        values.push_back(Updated(value));
      }
      key += key_bytes;
    }
    const Shape shape = {std::ssize(values)};
    TableChanges changes = tables[0].NoChanges();
    changes.set = {{{tables[0].key_type, shape}, HostBuffer::Of(std::move(keys))},
                   {{DataType::kInt64, shape}, HostBuffer::Of(std::move(values))}};
    const absl::Status taken = Overlay(model, tables).Take({{&changes}}, 1);
    if (!taken.ok()) throw std::runtime_error(taken.ToString());
  }

  void RegisterModel(const std::string& distribution, const Workload& work, const Model& model,
                     const std::string& suffix = "") {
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
    Register(distribution + "/" + NameOf(facts.index) + suffix, work, run, true, facts.bytes);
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
  std::vector<Model> updated_models_;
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

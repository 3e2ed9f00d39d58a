// Times one table on one device, through the server's planner and executor. run.py drives it.
//
//   fenc-lookup-bench FOLDER cpu|cuda [Google Benchmark flags]
//
// FOLDER holds model.onnx and raw arrays: keys and values, sorted by key, and for each distribution
// NAME.queries and NAME.expected.

#include <chrono>
#include <cstring>
#include <filesystem>
#include <functional>
#include <iostream>
#include <string>

#include <benchmark/benchmark.h>

#include "bench/gpu_baselines.h"
#include "server/models/load.h"
#include "server/runtime/executor.h"

namespace fenc::bench {
namespace {

constexpr int kRepetitions = 15;

// One distribution's queries, and room for the results, on the device.
struct Workload {
  int64_t count;
  DeviceMemory queries;
  DeviceMemory results;
  HostBuffer expected;
};

class Bench {
 public:
  Bench(std::filesystem::path folder, Device device) : folder_(std::move(folder)), device_(device) {
    if (device == Device::kCuda) backends_.cuda = MakeCudaBackend({.pool_bytes = 1 << 20}).value();
    executor_ = Executor::Create(backends_).value();
    benchmark::AddCustomContext("device", backends_[device]->description());
  }

  void RegisterAll() {
    for (const IndexKind kind : {IndexKind::kSorted, IndexKind::kHash}) {
      ModelFiles files;
      PlannedModel planned =
          PlanModel({.file = folder_ / "model.onnx", .folder = folder_}, {device_, kind}, files)
              .value();
      programs_.push_back(Program::Create(std::move(planned), backends_).value());
    }
    if (device_ == Device::kCuda) {
      keys_ = Upload(Read("keys"));
      values_ = Upload(Read("values"));
      floor_array_ = Upload(HostBuffer::Allocate(table().keys * 16).value());
    }
    for (const std::string distribution : {"uniform", "zipf"}) {
      const HostBuffer expected = Read(distribution + ".expected");
      const Workload work{expected.size() / 8, Upload(Read(distribution + ".queries")),
                          Upload(HostBuffer::Allocate(expected.size()).value()), expected};
      for (const auto& program : programs_) RegisterProgram(distribution, work, *program);
      if (device_ == Device::kCuda) RegisterBaselines(distribution, work);
    }
  }

 private:
  const PlanTable& table() const { return programs_[0]->plan().tables[0]; }
  Stream& stream() { return executor_->stream(device_); }

  HostBuffer Read(const std::string& name) const {
    return ModelFiles().ReadWhole(folder_ / name, INT64_MAX).value();
  }
  DeviceMemory Upload(const HostBuffer& data) { return backends_[device_]->Upload(data).value(); }

  void RegisterProgram(const std::string& distribution, const Workload& work,
                       const Program& program) {
    const PlanTable& facts = program.plan().tables[0];
    const auto run = [this, work, &program] {
      const auto binding = program.Bind({{{work.count}}, {0}, device_}).value();
      const void* inputs[] = {work.queries.get()};
      void* outputs[] = {work.results.get()};
      const Job job{&program, binding.get(), inputs, outputs};
      absl::Status status;
      const double seconds = Time([&] { status = executor_->Start(job); });
      if (status.ok()) status = executor_->Finish(job).status;
      if (!status.ok()) throw std::runtime_error(status.ToString());
      return seconds;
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
                          stream().native_handle()};
    const auto timed = [this, job](void (*launch)(const BaselineJob&)) {
      return [this, job, launch] { return Time([&] { launch(job); }); };
    };
    Register(distribution + "/plain", work, timed(LaunchPlainSearch), true);
    Register(distribution + "/tight", work, timed(LaunchTightSearch), true);
    Register(distribution + "/floor", work, timed(LaunchRandomRead), false);
  }

  double Time(const std::function<void()>& enqueue) {
    if (device_ == Device::kCuda) return SecondsOnGpu(stream().native_handle(), enqueue);
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  bool GivesExpectedResults(const Workload& work, const std::function<double()>& run) {
    const HostBuffer got = HostBuffer::Allocate(work.expected.size()).value();
    stream().Zero(work.results.get(), got.size());
    run();
    stream().CopyToHost(got.data(), work.results.get(), got.size());
    return stream().Wait().ok() && std::memcmp(got.data(), work.expected.data(), got.size()) == 0;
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
  const Device device_;
  Backends backends_{MakeCpuBackend()};
  std::unique_ptr<Executor> executor_;
  std::vector<std::unique_ptr<Program>> programs_;
  DeviceMemory keys_;
  DeviceMemory values_;
  DeviceMemory floor_array_;
};

}  // namespace
}  // namespace fenc::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc != 3) {
    std::cerr << "usage: fenc-lookup-bench FOLDER cpu|cuda\n";
    return 2;
  }
  fenc::bench::Bench bench(
      argv[1], std::string(argv[2]) == "cuda" ? fenc::Device::kCuda : fenc::Device::kCpu);
  bench.RegisterAll();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::ClearRegisteredBenchmarks();
  return 0;
}

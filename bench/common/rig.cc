#include "bench/common/rig.h"

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <stdexcept>

#include <benchmark/benchmark.h>

#include "bench/common/gpu_baselines.h"
#include "engine/planner.h"

namespace fenc::bench {
namespace {

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace

HostBuffer ReadFile(const std::filesystem::path& file) {
  return ModelFiles().ReadWhole(file, INT64_MAX).value();
}

Rig::Rig(Device device) : device_(device), engine_({.device = device, .cores = 1}) {
  // As the server does.
  setenv("CUDA_MODULE_LOADING", "EAGER", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)
  Must(engine_.Start());
  executor_ = Executor::Create(engine_.runtime().backends()).value();
  benchmark::AddCustomContext("device", description());
}

Model Rig::Load(const std::filesystem::path& folder, std::optional<IndexKind> index) {
  const PlanOptions options{.device = device_, .index = index, .has_cudnn = HasCudnn};
  return engine_.LoadPlanned(PlanFile(folder / "model.onnx", options).value()).value();
}

HostBuffer Rig::Download(const DeviceMemory& memory, int64_t bytes) {
  HostBuffer copy = HostBuffer::Allocate(bytes).value();
  stream().CopyToHost(copy.data(), memory.get(), bytes);
  Must(stream().Wait());
  return copy;
}

double Rig::Time(const std::function<void()>& enqueue) {
  if (device_ == Device::kCuda) return SecondsOnGpu(stream().native_handle(), enqueue);
  const auto start = std::chrono::steady_clock::now();
  enqueue();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double Rig::TimeRequest(const Call& call, std::span<void* const> outputs) {
  const Job job = call.JobFor(outputs);
  if (device_ == Device::kCpu) {
    return Time([&] {
      Must(call.program().Bind(call.signature()).status());  // Every request finds its binding.
      Must(executor_->Run(job).status);
    });
  }
  const double seconds = Time([&] { Must(executor_->Start(job)); });
  Must(executor_->Finish(job).status);
  return seconds;
}

int Main(int argc, char** argv,
         const std::function<std::shared_ptr<void>(const std::filesystem::path&, Rig&)>& prepare) {
  benchmark::Initialize(&argc, argv);
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " FOLDER cpu|cuda [Google Benchmark flags]\n";
    return 2;
  }
  Rig rig(std::string(argv[2]) == "cuda" ? Device::kCuda : Device::kCpu);
  const std::shared_ptr<void> state = prepare(argv[1], rig);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::ClearRegisteredBenchmarks();
  return 0;
}

}  // namespace fenc::bench

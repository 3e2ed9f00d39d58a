#include "bench/rig.h"

#include <chrono>
#include <iostream>
#include <stdexcept>

#include <benchmark/benchmark.h>

#include "bench/gpu_baselines.h"
#include "server/models/load.h"

namespace fenc::bench {
namespace {

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace

HostBuffer ReadFile(const std::filesystem::path& file) {
  return ModelFiles().ReadWhole(file, INT64_MAX).value();
}

Rig::Rig(Device device) : device_(device) {
  if (device == Device::kCuda) backends_.cuda = MakeCudaBackend({}).value();
  executor_ = Executor::Create(backends_).value();
  benchmark::AddCustomContext("device", description());
}

std::unique_ptr<Program> Rig::Load(const std::filesystem::path& folder,
                                   std::optional<IndexKind> index) {
  ModelFiles files;
  const ModelSource source{.file = folder / "model.onnx", .folder = folder};
  return Program::Create(PlanModel(source, {.device = device_, .index = index}, files).value(),
                         backends_)
      .value();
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

double Rig::TimeRequest(const Program& program, const Signature& signature,
                        std::span<const void* const> inputs, std::span<void* const> outputs) {
  if (device_ == Device::kCpu) {
    return Time([&] {
      Must(executor_->Run({&program, program.Bind(signature)->get(), inputs, outputs}).status);
    });
  }
  const auto binding = program.Bind(signature).value();
  const Job job{&program, binding.get(), inputs, outputs};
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

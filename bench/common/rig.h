// One device, with an executor on it and a clock that suits it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "engine/engine.h"
#include "engine/runtime/runtime.h"

namespace fenc::bench {

inline constexpr int kRepetitions = 15;

// Errors throw, as a benchmark has nothing better to do with them.
HostBuffer ReadFile(const std::filesystem::path& file);

class Rig {
 public:
  explicit Rig(Device device);

  Device device() const { return device_; }
  std::string description() const { return backend().description(); }
  Memory memory() const { return device_ == Device::kCuda ? Memory::kGpu : Memory::kPageable; }
  Stream& stream() { return executor_->stream(device_); }

  // Plans the folder's model.onnx as the server would.
  Model Load(const std::filesystem::path& folder, std::optional<IndexKind> index = {});
  DeviceMemory Upload(const HostBuffer& data) { return backend().Upload(data).value(); }
  HostBuffer Download(const DeviceMemory& memory, int64_t bytes);

  // The seconds that `enqueue` and what it enqueues take.
  double Time(const std::function<void()>& enqueue);
  // The seconds that one request takes, with its data already on the device.
  double TimeRequest(const Call& call, std::span<void* const> outputs);

 private:
  Backend& backend() const { return *engine_.runtime().backends()[device_]; }

  const Device device_;
  const Engine engine_;
  std::unique_ptr<Executor> executor_;
};

// The main function of a benchmark that takes FOLDER cpu|cuda. What `prepare` returns lives until
// the benchmarks that it registered have run.
int Main(int argc, char** argv,
         const std::function<std::shared_ptr<void>(const std::filesystem::path&, Rig&)>& prepare);

}  // namespace fenc::bench

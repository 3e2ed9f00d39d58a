// Times any model on one device, through the engine.
//
// FOLDER holds model.onnx and, for each workload, a folder named by its number of rows. That holds
// raw input_0, input_1 and so on, and is given output_0 for the caller to check.

#include <algorithm>
#include <deque>
#include <fstream>
#include <string>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <benchmark/benchmark.h>

#include "bench/common/rig.h"

namespace fenc::bench {
namespace {

namespace fs = std::filesystem;

void Register(const fs::path& folder, int64_t rows, const Model& model, Rig& rig) {
  std::vector<DeviceMemory> memory;
  std::deque<Shape> shapes;
  std::vector<TensorView> inputs;
  for (const TensorInfo& input : model.inputs()) {
    const HostBuffer data = ReadFile(folder / absl::StrCat("input_", inputs.size()));
    std::ranges::replace(shapes.emplace_back(input.type.shape), kFreeDim, rows);
    inputs.push_back({input.name, input.type.dtype, shapes.back(),
                      memory.emplace_back(rig.Upload(data)).get(), data.size(), rig.memory()});
  }
  const Call call = model.Prepare(inputs, {.output_memory = rig.memory()}).value();
  std::vector<void*> outputs(call.output_count());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const HostBuffer room = HostBuffer::Allocate(call.output_bytes(i)).value();
    outputs[i] = memory.emplace_back(rig.Upload(room)).get();
  }

  const auto run = [call, outputs, memory, &rig] { return rig.TimeRequest(call, outputs); };
  run();
  const HostBuffer first = rig.Download(memory[inputs.size()], call.output_bytes(0));
  std::ofstream(folder / "output_0", std::ios::binary).write(first.data<char>(), first.size());
  const auto body = [run](benchmark::State& state) {
    while (state.KeepRunning()) state.SetIterationTime(run());
  };
  benchmark::RegisterBenchmark(absl::StrCat(rows).c_str(), body)
      ->UseManualTime()
      ->Iterations(std::clamp<int64_t>(4096 / rows, 1, 100))
      ->Repetitions(kRepetitions)
      ->ReportAggregatesOnly();
}

std::shared_ptr<void> Prepare(const fs::path& folder, Rig& rig) {
  auto model = std::make_shared<Model>(rig.Load(folder));
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    int64_t rows = 0;
    if (absl::SimpleAtoi(entry.path().filename().string(), &rows))
      Register(entry.path(), rows, *model, rig);
  }
  return model;
}

}  // namespace
}  // namespace fenc::bench

int main(int argc, char** argv) { return fenc::bench::Main(argc, argv, fenc::bench::Prepare); }

// Times any model on one device, through the server's planner and executor.
//
// FOLDER holds model.onnx and, for each workload, a folder named by its number of rows. That holds
// raw input_0, input_1 and so on, and is given output_0 for the caller to check.

#include <algorithm>
#include <fstream>
#include <numeric>
#include <string>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <benchmark/benchmark.h>

#include "bench/rig.h"

namespace fenc::bench {
namespace {

namespace fs = std::filesystem;

struct Workload {
  Signature signature;
  std::vector<DeviceMemory> memory;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
};

HostBuffer PointAtTexts(const HostBuffer& raw) {
  std::vector<Text> texts;
  for (Text text = raw.data<char>(); text < raw.data<char>() + raw.size();
       text = ViewOf(text).end()) {
    texts.push_back(text);
  }
  return HostBuffer::Of(std::move(texts));
}

void Register(const fs::path& folder, int64_t rows, const Program& program, Rig& rig) {
  const Plan& plan = program.plan();
  Workload work{{.outputs = std::vector<int>(plan.outputs.size()), .memory = {rig.memory()}}};
  std::iota(work.signature.outputs.begin(), work.signature.outputs.end(), 0);
  for (const Port& port : plan.inputs) {
    HostBuffer data = ReadFile(folder / absl::StrCat("input_", work.inputs.size()));
    if (plan.TypeOf(port).dtype == DataType::kBytes) {
      work.memory.push_back(data.Share());
      data = PointAtTexts(data);
    }
    work.inputs.push_back(work.memory.emplace_back(rig.Upload(data)).get());
    std::ranges::replace(work.signature.inputs.emplace_back(plan.TypeOf(port).shape), kFreeDim,
                         rows);
  }
  const std::vector<int64_t> sizes = program.Bind(work.signature).value()->output_bytes;
  for (const int64_t bytes : sizes) {
    work.outputs.push_back(
        work.memory.emplace_back(rig.Upload(HostBuffer::Allocate(bytes).value())).get());
  }

  const auto run = [work, &program, &rig] {
    return rig.TimeRequest(program, work.signature, work.inputs, work.outputs);
  };
  run();
  const HostBuffer first = rig.Download(work.memory[work.memory.size() - sizes.size()], sizes[0]);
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
  const std::shared_ptr<Program> program = rig.Load(folder);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    int64_t rows = 0;
    if (absl::SimpleAtoi(entry.path().filename().string(), &rows))
      Register(entry.path(), rows, *program, rig);
  }
  return program;
}

}  // namespace
}  // namespace fenc::bench

int main(int argc, char** argv) { return fenc::bench::Main(argc, argv, fenc::bench::Prepare); }

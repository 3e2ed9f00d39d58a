#include "tests/support/target_test.h"

#include <cstdlib>
#include <string_view>

#include <hwy/targets.h>

#include "tests/support/fake_backend.h"

namespace fenc {
namespace {

const absl::StatusOr<std::shared_ptr<Backend>>& SharedCudaBackend() {
  static const auto& backend = *new auto(MakeCudaBackend({.pool_bytes = 256 << 20}));
  return backend;
}

bool GpuIsRequired() {
  const char* value = std::getenv("FENC_REQUIRE_GPU");  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && !std::string_view(value).empty() && std::string_view(value) != "0";
}

}  // namespace

std::vector<Target> AllTargets() {
  std::vector<Target> targets;
  for (const int64_t set : hwy::SupportedAndGeneratedTargets()) {
    targets.push_back({hwy::TargetName(set), Device::kCpu, set});
  }
  targets.push_back({"Threads", Device::kCpu, 0, 7});
  targets.push_back({"CUDA", Device::kCuda});
  return targets;
}

std::vector<Target> EachDevice() { return {AllTargets().front(), AllTargets().back()}; }

void TargetTest::SetUp() {
  const int shares = GetParam().shares;
  backends.cpu =
      shares == 1 ? MakeCpuBackend()
                  : MakeFakeBackend({.cores = 3, .cost = shares * std::chrono::microseconds(100)});
  hwy::SetSupportedTargetsForTest(GetParam().instruction_set);
  if (GetParam().device == Device::kCpu) return;
  const auto& cuda = SharedCudaBackend();
  if (!cuda.ok() && !GpuIsRequired()) GTEST_SKIP() << cuda.status().message();
  ASSERT_TRUE(cuda.ok()) << "FENC_REQUIRE_GPU is set, but: " << cuda.status().message();
  backends.cuda = *cuda;
}

void TargetTest::TearDown() { hwy::SetSupportedTargetsForTest(0); }

StepResult TargetTest::RunStep(const Step& step, const std::vector<HostBuffer>& inputs,
                               const std::vector<int64_t>& output_bytes, const Index* index) {
  Backend& backend = *backends[GetParam().device];
  std::vector<DeviceMemory> memory;
  const auto upload = [&](const HostBuffer& data) {
    return memory.emplace_back(backend.Upload(data).value()).get();
  };

  StepResult result;
  std::vector<const void*> sources;
  std::vector<void*> targets;
  std::vector<TableView> tables;
  sources.reserve(inputs.size());
  for (const HostBuffer& input : inputs) sources.push_back(upload(input));
  for (const int64_t bytes : output_bytes) {
    targets.push_back(upload(BufferOf(std::vector<uint8_t>(bytes, 0xa5))));
    result.outputs.push_back(HostBuffer::Allocate(bytes).value());
  }
  if (index != nullptr) {
    tables.push_back(index->view);
    tables[0].entries = upload(index->entries);
    tables[0].metadata = upload(index->metadata);
  }
  auto* status = reinterpret_cast<StepStatus*>(upload(BufferOf(std::vector<StepStatus>(1))));

  // Opening a CUDA stream pins memory, which is too slow to repeat for every case.
  static auto& gpu_stream = *new std::unique_ptr<Stream>();
  std::unique_ptr<Stream> cpu_stream;
  std::unique_ptr<Stream>& stream = GetParam().device == Device::kCuda ? gpu_stream : cpu_stream;
  if (stream == nullptr) stream = backend.NewStream().value();
  stream->Run(step, {sources, targets, tables, nullptr, status, status}, Cost{});
  for (size_t i = 0; i < targets.size(); ++i) {
    stream->CopyToHost(result.outputs[i].data(), targets[i], output_bytes[i]);
  }
  stream->CopyToHost(&result.status, status, sizeof(StepStatus));
  EXPECT_EQ(stream->Wait(), absl::OkStatus());
  return result;
}

}  // namespace fenc

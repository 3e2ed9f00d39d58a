// Loads a model for the CPU and for a GPU, and runs it on the CPU if that is cheap.
//
// An input that starts with '#', as no ONNX file does, is a fenc.yaml.

#include <numeric>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <onnx/onnx_pb.h>

#include "engine/codecs/jpeg_codec.h"
#include "engine/engine.h"
#include "engine/onnx/import.h"
#include "engine/plan/describe.h"
#include "engine/repository/settings.h"
#include "engine/runtime/runtime.h"
#include "kernels/core/function.h"
#include "tests/fuzz/cheap.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/fuzz/scratch_folder.h"
#include "tests/support/prepare.h"

namespace fenc {
namespace {

using Dice = std::minstd_rand;

// Each tensor has an allocation of exactly its size, so that ASan sees a step that overruns it.
HostBuffer ExactBuffer(int64_t bytes) { return HostBuffer::Of(std::vector<std::byte>(bytes)); }

// Small numbers make valid indices and sizes. Random bits make the invalid ones, and NaNs.
Literal RandomTensor(const TensorType& type, Dice& dice) {
  const int64_t size = Product(type.shape);
  if (type.dtype == DataType::kBytes) {
    constexpr std::string_view kTexts[] = {"", "a", "b", "eight by", "longer than a word"};
    std::vector<std::string_view> texts(size);
    for (std::string_view& text : texts) text = kTexts[dice() % std::size(kTexts)];
    return Literal::Texts(texts, type.shape);
  }
  Literal tensor{type, ExactBuffer(size * SizeOf(type.dtype))};
  if (dice() % 4 == 0) {
    std::generate_n(tensor.data.data<uint8_t>(), tensor.data.size(), std::ref(dice));
    return tensor;
  }
  const Function cast{Op::kCast, DataType::kInt64, type.dtype};
  for (int64_t i = 0; i < size; ++i)
    StoreWord(type.dtype, tensor.data.data(), i, Apply(cast, static_cast<Word>(dice() % 3)));
  return tensor;
}

Literal RandomFiles(DataType type, Dice& dice) {
  std::vector<std::string> files(type == DataType::kBytes ? dice() % 3 : 1);
  for (std::string& file : files) {
    const auto side = [&] { return static_cast<int64_t>(1 + dice() % 20); };
    const Image image({.height = side(), .width = side(), .channels = 3});
    std::generate(image.row(0), image.row(image.header().height), std::ref(dice));
    file = EncodeJpeg(image).value();
  }
  if (type == DataType::kBytes) {
    return Literal::Texts(std::vector<std::string_view>(files.begin(), files.end()),
                          {std::ssize(files)});
  }
  return {{type, {std::ssize(files[0])}},
          HostBuffer::Of(std::vector(files[0].begin(), files[0].end()))};
}

// Nothing, if the model takes only large ones.
std::optional<std::vector<Literal>> RandomInputs(const Plan& plan, Dice& dice) {
  constexpr int64_t kSizes[] = {0, 1, 1, 2, 2, 3, 4, 6, 12, 17};
  // Inputs usually have to agree, so all of them draw the same sizes.
  const auto shape_seed = dice();
  std::vector<Literal> inputs;
  for (const Port& port : plan.inputs) {
    if (port.hints.holds_files) {
      inputs.push_back(RandomFiles(plan.TypeOf(port).dtype, dice));
      continue;
    }
    Dice shape_dice(shape_seed);
    TensorType type{plan.TypeOf(port).dtype, plan.TypeOf(port).shape};
    if (plan.TypeOf(port).any_rank) type.shape.assign(shape_dice() % 5, kFreeDim);
    for (int64_t& size : type.shape) {
      if (size == kFreeDim) size = kSizes[shape_dice() % std::size(kSizes)];
    }
    if (ByteSize(type).value_or(INT64_MAX) > kMaxCheapBytes) return std::nullopt;
    inputs.push_back(RandomTensor(type, dice));
  }
  return inputs;
}

// A second CPU stands in for the GPU, whose plans are only loaded and bound.
Model Load(PlannedModel planned) {
  static const Engine engine(
      std::make_shared<Runtime>(Backends{MakeCpuBackend(), MakeCpuBackend()}));
  return engine.LoadPlanned(std::move(planned)).value();
}

void RunIfCheap(const Model& model, const std::vector<Literal>& inputs) {
  std::vector<HostBuffer> kept;
  const absl::StatusOr<Call> call = PrepareWith(model, inputs, kept, {.max_bytes = kMaxBoundBytes});
  if (!call.ok() || !IsCheap(*call)) return;
  std::vector<std::span<std::byte>> outputs;
  for (size_t i = 0; i < call->output_count(); ++i) {
    if (call->output_type(i).dtype == DataType::kBytes) return call->Run().IgnoreError();
    const HostBuffer& buffer = kept.emplace_back(ExactBuffer(call->output_bytes(i)));
    outputs.emplace_back(buffer.data(), buffer.size());
  }
  call->Run(outputs).IgnoreError();
}

void Describe(const Plan& plan) {
  const PlanSummary summaries[] = {{"model", "1", &plan}};
  DescribeAsJson(summaries);
  DescribeAsText(summaries);
}

absl::StatusOr<Graph> Import(std::string_view bytes) {
  static const ScratchFolder folder;
  [[maybe_unused]] static const auto external = folder.Write("data", std::string(256, '\1'));
  ModelFiles files;
  return ImportOnnx(folder.Write("model.onnx", bytes), files);
}

absl::StatusOr<PlannedModel> PlanVerified(const Graph& graph, PlanOptions options) {
  options.verify = true;
  options.delegate = false;
  absl::StatusOr<PlannedModel> planned = MakePlan(graph, options);
  if (absl::IsInternal(planned.status())) throw std::logic_error(planned.status().ToString());
  return planned;
}

void LoadAndRun(std::string_view bytes) {
  const absl::StatusOr<Graph> graph = Import(bytes);
  if (!graph.ok()) return;
  Dice dice(std::accumulate(bytes.begin(), bytes.end(), 0U));
  const PlanOptions for_cpu{
      .index = dice() % 2 == 0 ? IndexKind::kHash : IndexKind::kSorted,
      .tables = {static_cast<TableOptions::Duplicates>(dice() % 3), dice() % 4 == 0}};
  absl::StatusOr<PlannedModel> on_cpu = PlanVerified(*graph, for_cpu);
  if (!on_cpu.ok()) return;
  const std::optional<std::vector<Literal>> inputs = RandomInputs(on_cpu->plan, dice);
  if (inputs) RunIfCheap(Load(*std::move(on_cpu)), *inputs);

  const PlanOptions for_gpu{
      .device = Device::kCuda, .also_on_cpu = dice() % 2 == 0, .has_cudnn = [] { return true; }};
  absl::StatusOr<PlannedModel> on_gpu = PlanVerified(*graph, for_gpu);
  if (!on_gpu.ok()) return;
  Describe(on_gpu->plan);
  if (!inputs) return;
  const Model model = Load(*std::move(on_gpu));
  std::vector<HostBuffer> kept;
  const absl::StatusOr<Call> call =
      PrepareWith(model, *inputs, kept, {.max_bytes = kMaxBoundBytes});
  if (call.ok()) call->Relocated({Memory::kPinned}).IgnoreError();
}

std::vector<std::string> Vocabulary() {
  std::vector<std::string> words = {"", "ai.onnx.ml", "com.ms.internal.nhwc", "SAME_LOWER"};
  for (const OperatorInfo* info : AllOperators()) words.emplace_back(info->op_type);
  return words;
}

}  // namespace
}  // namespace fenc

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (bytes.starts_with('#')) {
    fenc::ParseSettings(std::string(bytes), {}).IgnoreError();
  } else {
    fenc::LoadAndRun(bytes);
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  static const std::vector<std::string> words = fenc::Vocabulary();
  onnx::ModelProto model;
  return fenc::MutateMessage(model, words, {data, most}, size, seed);
}

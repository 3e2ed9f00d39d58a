#include "engine/model.h"

#include <algorithm>

#include "base/quote.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/call_builder.h"
#include "engine/codecs/jpeg_codec.h"
#include "engine/loaded_model.h"
#include "engine/self_test.h"

namespace fenc {
namespace {

constexpr int64_t kMaxWarmUpBytes = 16 << 20;
constexpr Cost kMaxWarmUpWork = std::chrono::milliseconds(100);
// For free axes after the first: large enough for the usual windows, and divisible by the usual
// blocks.
constexpr int64_t kWarmUpSide = 24;
constexpr int64_t kMaxSelfTestBytes = 1 << 30;

// For a call that the engine makes up as a model is loaded.
CallOptions TrialOptions(int64_t max_bytes) {
  constexpr std::chrono::seconds kLongest(10);
  return {.max_bytes = max_bytes,
          .pixel_limit = {max_bytes / 4, "the limit at load"},
          .deadline = std::chrono::steady_clock::now() + kLongest};
}

// Where steps will find the input's elements. Strings need an index, which goes into `kept`.
absl::StatusOr<const void*> ElementsOf(const TensorView& view, const CallInput& input,
                                       std::vector<HostBuffer>& kept) {
  const bool is_text = view.datatype == DataType::kBytes;
  const bool needs_host = is_text && view.offsets == nullptr;
  if (view.memory == Memory::kGpu && (needs_host || input.is_parameter || input.holds_files)) {
    return Invalid(input.holds_files ? "it is a file"
                   : is_text         ? "it is text without offsets"
                                     : "it decides a shape",
                   ", so it must be on the host");
  }
  if (view.bytes < 0 || (view.data == nullptr && view.bytes > 0)) return Invalid("it has no data");
  if (view.offsets != nullptr) {
    if (!is_text || input.holds_files) return Invalid("it has offsets, which are only for text");
    return nullptr;  // See Call::TakeOffsetTexts.
  }
  if (is_text && !view.indexed) {
    const std::string_view raw(static_cast<const char*>(view.data), view.bytes);
    FENC_ASSIGN_OR_RETURN(HostBuffer texts, IndexTexts(raw, input.type));
    return kept.emplace_back(std::move(texts)).data();
  }
  FENC_RETURN_IF_ERROR(input.CheckBytes(view.bytes));
  if (reinterpret_cast<uintptr_t>(view.data) % SizeOf(view.datatype) != 0)
    return Invalid("its address is not a multiple of ", SizeOf(view.datatype));
  return view.data;
}

// One grey photograph, which starts the GPU's decoder.
absl::StatusOr<Tensor> WarmUpFile(const std::string& name, DataType type) {
  constexpr int64_t kSide = 256;
  const Image image({.height = kSide, .width = kSide, .channels = 3});
  std::fill_n(image.row(0), kSide * image.header().row_bytes(), kSide / 2);
  FENC_ASSIGN_OR_RETURN(const std::string file, EncodeJpeg(image));
  if (type == DataType::kBytes) return Tensor::FromStrings(name, {1}, {file});
  return Tensor::FromRaw(name, type, {std::ssize(file)}, file);
}

}  // namespace

std::span<const TensorInfo> Model::inputs() const { return loaded_->inputs.list; }
std::span<const TensorInfo> Model::outputs() const { return loaded_->outputs.list; }
std::span<const std::string> Model::warnings() const { return plan().warnings; }
const Plan& Model::plan() const { return loaded_->main->plan(); }
const ModelOrigin& Model::origin() const { return loaded_->origin; }
Runtime& Model::runtime() const { return *loaded_->runtime; }

std::map<std::string, int64_t> Model::unknown_keys() const {
  std::vector<StepStatus> on_gpu(plan().tables.size());
  if (loaded_->gpu_totals != nullptr) {
    const auto bytes = static_cast<int64_t>(std::span(on_gpu).size_bytes());
    // They fail only once the GPU is lost, which every call then reports.
    runtime().backends().cuda->WaitForAll().IgnoreError();
    runtime().backends().cuda->Copy(on_gpu.data(), loaded_->gpu_totals.get(), bytes).IgnoreError();
  }
  std::map<std::string, int64_t> counts;
  for (size_t i = 0; i < plan().tables.size(); ++i) {
    const PlanTable& table = plan().tables[i];
    if (!table.is_vocabulary) continue;
    counts[table.feature.empty() ? table.name : table.feature] +=
        loaded_->unknown_keys[i] + static_cast<int64_t>(on_gpu[i].unknown_keys);
  }
  return counts;
}

absl::StatusOr<Call> Model::Prepare(absl::Span<const TensorView> inputs,
                                    const CallOptions& options) const {
  // Files are slow to decode, so a call that is one of many still takes them to the GPU.
  const bool on_cpu = options.prefer_cpu && plan().image_maps.empty();
  return Prepare(inputs, options, on_cpu ? std::optional(Device::kCpu) : std::nullopt);
}

absl::StatusOr<Call> Model::Prepare(absl::Span<const TensorView> inputs, const CallOptions& options,
                                    std::optional<Device> preferred) const {
  CallBuilder builder(*this);
  for (const std::string_view name : options.outputs)
    FENC_RETURN_IF_ERROR(builder.AddOutput(name).status());
  std::vector<const void*> elements(loaded_->inputs.list.size());
  std::vector<HostBuffer> kept;
  std::vector<const TensorView*> offset_texts;
  Memories memories(elements.size(), Memory::kPageable);
  for (const TensorView& view : inputs) {
    FENC_ASSIGN_OR_RETURN(const CallInput input,
                          builder.AddInput(view.name, view.datatype, view.shape));
    elements.resize(builder.input_count());
    memories.resize(builder.input_count(), Memory::kPageable);
    if (view.as_views) {
      // No step reads the elements of a sequence, so it needs none.
      const std::span files(static_cast<const std::string_view*>(view.data), Product(view.shape));
      if (!input.holds_files || view.datatype != DataType::kBytes ||
          std::cmp_not_equal(view.bytes, files.size_bytes()))
        return Invalid("input ", Quote(view.name), ": as_views is for one view of each image file");
      builder.SetFiles(input, files);
      continue;
    }
    const absl::StatusOr<const void*> found = ElementsOf(view, input, kept);
    if (!found.ok()) return Annotate(found.status(), "input ", Quote(view.name));
    elements[input.position] = *found;
    if (view.datatype != DataType::kBytes || view.memory == Memory::kGpu)
      memories[input.position] = view.memory;
    if (view.offsets != nullptr) {
      offset_texts.resize(builder.input_count());
      offset_texts[input.position] = &view;
    }
    if (input.holds_files) builder.SetFiles(input, *found);
    if (input.is_parameter) {
      builder.SetParameter(input,
                           {static_cast<const char*>(*found), static_cast<size_t>(input.bytes)});
    }
  }
  memories.resize(memories.size() + builder.output_count(), options.output_memory);
  if (std::ranges::count(memories, Memory::kGpu) > 0 &&
      loaded_->runtime->backends().cuda == nullptr)
    return Invalid("a tensor is in GPU memory, but the engine is not using a GPU");
  // One for all is quicker to hash, when the binding is looked up.
  if (std::ranges::count(memories, memories[0]) == std::ssize(memories)) memories.resize(1);
  builder.SetPixelLimit(options.pixel_limit);
  builder.SetMemories(std::move(memories));
  FENC_ASSIGN_OR_RETURN(Call call, std::move(builder).Finish(options.max_bytes, preferred));
  call.model_ = loaded_;
  call.inputs_ = std::move(elements);
  call.texts_ = std::move(kept);
  if (!offset_texts.empty()) {
    offset_texts.resize(call.inputs_.size());
    FENC_RETURN_IF_ERROR(call.TakeOffsetTexts(offset_texts));
  }
  call.dictionaries_ = options.dictionaries;
  call.on_one_thread_ = options.on_one_thread;
  call.waits_ = options.wait;
  call.max_bytes_ = options.max_bytes;
  call.deadline_ = options.deadline;
  return call;
}

std::vector<Device> Model::devices() const {
  if (loaded_->on_cpu != nullptr) return {Device::kCuda, Device::kCpu};
  return {plan().Uses(Device::kCuda) ? Device::kCuda : Device::kCpu};
}

absl::Status Model::RunSelfTest() const {
  if (plan().self_test.empty()) return absl::OkStatus();
  const absl::StatusOr<SelfTest> test = SelfTest::Parse(plan().self_test);
  if (!test.ok()) return Annotate(test.status(), "the metadata ", Quote(kSelfTestKey));
  for (const Device device : devices()) {
    absl::StatusOr<Call> call = Prepare(test->inputs(), TrialOptions(kMaxSelfTestBytes), device);
    if (call.ok()) call->is_trial_ = true;
    const absl::StatusOr<std::vector<Tensor>> outputs = call.ok() ? call->Run() : call.status();
    if (absl::IsInternal(outputs.status())) return outputs.status();
    const absl::Status agrees = outputs.ok() ? test->Compare(*outputs) : outputs.status();
    if (agrees.ok()) continue;
    return Invalid("on the ", NameOf(device),
                   " it fails the test that its exporter stored: ", agrees.message(),
                   "; export it again, or if its graph was changed on purpose, ",
                   "remove the metadata ", Quote(kSelfTestKey));
  }
  return absl::OkStatus();
}

absl::Status Model::WarmUp() const {
  // Made-up inputs could make ONNX Runtime's nodes do anything.
  if (plan().has_late_outputs) return absl::OkStatus();
  std::vector<Tensor> zeros;
  int64_t bytes_left = kMaxWarmUpBytes;
  for (const Port& port : plan().inputs) {
    if (port.hints.holds_files) {
      FENC_ASSIGN_OR_RETURN(Tensor file, WarmUpFile(port.name, plan().TypeOf(port).dtype));
      zeros.push_back(std::move(file));
      continue;
    }
    TensorType type{plan().TypeOf(port).dtype, plan().TypeOf(port).shape};
    if (!type.shape.empty() && type.shape[0] == kFreeDim) type.shape[0] = 1;
    std::ranges::replace(type.shape, kFreeDim, kWarmUpSide);
    int64_t bytes = ByteSize(type).value_or(INT64_MAX);
    if (bytes > bytes_left || plan().values[port.value].is_parameter) return absl::OkStatus();
    bytes_left -= bytes;
    if (type.dtype == DataType::kBytes) bytes = Product(type.shape) * kTextHeaderBytes;
    FENC_ASSIGN_OR_RETURN(Tensor tensor, Tensor::FromRaw(port.name, type.dtype,
                                                         {type.shape.begin(), type.shape.end()},
                                                         std::string(bytes, '\0')));
    zeros.push_back(std::move(tensor));
  }
  std::vector<TensorView> views(zeros.size());
  std::ranges::transform(zeros, views.begin(), &Tensor::view);
  for (const Device device : devices()) {
    absl::StatusOr<Call> call = Prepare(views, TrialOptions(kMaxWarmUpBytes), device);
    if (!call.ok() || call->cpu_cost().cpu + call->cpu_cost().cuda > kMaxWarmUpWork) continue;
    call->is_trial_ = true;
    if (absl::Status ran = call->Run().status(); absl::IsInternal(ran)) return ran;
  }
  return absl::OkStatus();
}

}  // namespace fenc

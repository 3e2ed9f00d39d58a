#include "engine/call_builder.h"

#include <algorithm>
#include <numeric>

#include "base/quote.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/image_binder.h"
#include "engine/loaded_model.h"

namespace fenc {
namespace {

// Parameters are part of the key to the cache of bindings.
constexpr int64_t kMaxParameterBytes = 4096;

absl::Status NoSuch(const char* kind, std::string_view name, const Ports& ports) {
  std::vector<std::string> names(ports.list.size());
  std::ranges::transform(ports.list, names.begin(), &TensorInfo::name);
  return Invalid("there is no ", kind, " ", Quote(name), "; the ", kind,
                 "s are: ", QuoteList(names));
}

absl::Status Fill(CallInput& input, const Value& declared, DataType datatype,
                  std::span<const int64_t> shape) {
  if (std::ssize(shape) > kMaxTensorRank)
    return Invalid("rank ", shape.size(), " is past the limit of ", kMaxTensorRank);
  input.type = {datatype, {shape.begin(), shape.end()}};
  if (!Matches(declared.type, input.type))
    return Invalid("expected ", ToString(declared.type), ", got ", ToString(input.type));
  FENC_ASSIGN_OR_RETURN(input.bytes, ByteSize(input.type));
  input.is_parameter = declared.is_parameter;
  if (!input.is_parameter || input.bytes <= kMaxParameterBytes) return absl::OkStatus();
  return Invalid("it decides a shape, so it may have at most ", kMaxParameterBytes, " bytes; got ",
                 input.bytes);
}

}  // namespace

absl::Status CallInput::CheckBytes(int64_t given) const {
  if (given == bytes) return absl::OkStatus();
  return Invalid(ToString(type), " needs ", bytes, " bytes, got ", given);
}

CallBuilder::CallBuilder(const Model& model)
    : model_(*model.loaded_),
      main_(model_.main.get()),
      has_input_(model_.inputs.list.size()),
      has_output_(model_.outputs.list.size()) {
  call_.signature_.inputs.resize(has_input_.size());
}

absl::StatusOr<DataType> CallBuilder::AddOutput(std::string_view name) {
  const auto found = model_.outputs.positions.find(name);
  if (found == model_.outputs.positions.end()) return NoSuch("output", name, model_.outputs);
  if (has_output_[found->second]) return Invalid("output ", Quote(name), " is asked for twice");
  has_output_[found->second] = true;
  call_.signature_.outputs.push_back(found->second);
  return model_.outputs.list[found->second].type.dtype;
}

size_t CallBuilder::output_count() const {
  return call_.output_count() > 0 ? call_.output_count() : has_output_.size();
}

absl::StatusOr<int> CallBuilder::PositionOf(std::string_view input) {
  const auto found = model_.inputs.positions.find(input);
  if (found != model_.inputs.positions.end()) return found->second;
  const Plan& usual = model_.main->plan();
  const auto with_default = std::ranges::find(usual.defaults, input);
  if (with_default == usual.defaults.end()) return NoSuch("input", input, model_.inputs);
  if (model_.for_overrides == nullptr)
    return Invalid("input ", Quote(input), " must keep its default: ", usual.why_no_overrides);
  main_ = model_.for_overrides.get();
  has_input_.resize(main_->plan().inputs.size());
  call_.signature_.inputs.resize(has_input_.size(), Signature::LeftOut());
  return static_cast<int>(std::ssize(usual.inputs) + (with_default - usual.defaults.begin()));
}

absl::StatusOr<CallInput> CallBuilder::AddInput(std::string_view name, DataType datatype,
                                                std::span<const int64_t> shape) {
  FENC_ASSIGN_OR_RETURN(const int position, PositionOf(name));
  const Plan& plan = main_->plan();
  CallInput input{.name = plan.inputs[position].name, .position = position};
  if (has_input_[position]) return Invalid("input ", Quote(name), " is sent twice");
  has_input_[position] = true;
  const Value& declared = plan.values[plan.inputs[input.position].value];
  if (const absl::Status fits = Fill(input, declared, datatype, shape); !fits.ok())
    return Annotate(fits, "input ", Quote(name));
  input.holds_files = plan.inputs[input.position].hints.holds_files;
  call_.signature_.inputs[input.position] = input.type.shape;
  return input;
}

void CallBuilder::SetParameter(const CallInput& input, std::string elements) {
  parameters_.emplace_back(input.position, std::move(elements));
}

void CallBuilder::SetFiles(const CallInput& input, const void* elements) {
  std::vector<std::string_view>& files = files_[input.position];
  if (input.type.dtype != DataType::kBytes) {
    files.emplace_back(static_cast<const char*>(elements), input.bytes);
    return;
  }
  for (const Text file : std::span(static_cast<const Text*>(elements), input.type.shape[0]))
    files.push_back(ViewOf(file));
}

void CallBuilder::SetFiles(const CallInput& input, std::span<const std::string_view> files) {
  files_[input.position].assign(files.begin(), files.end());
}

absl::Status CallBuilder::BindWithFiles(const Program& program, int64_t max_bytes) {
  ImageBinder binder(program.plan(), *model_.runtime);
  FENC_RETURN_IF_ERROR(binder.ReadHeaders(files_, pixel_limit_));
  FENC_ASSIGN_OR_RETURN(call_.signature_.images, binder.Facts());
  FENC_RETURN_IF_ERROR(call_.Bind(program, max_bytes));
  FENC_ASSIGN_OR_RETURN(ImageWork work, binder.BindBodies(call_.binding()));
  call_.images_ = std::make_shared<const ImageWork>(std::move(work));
  return absl::OkStatus();
}

absl::StatusOr<Call> CallBuilder::Finish(int64_t max_bytes, std::optional<Device> preferred) && {
  for (size_t i = 0; i < model_.inputs.list.size(); ++i) {
    if (!has_input_[i]) return Invalid("input ", Quote(model_.inputs.list[i].name), " is missing");
  }
  Signature& signature = call_.signature_;
  if (signature.outputs.empty()) {
    signature.outputs.resize(has_output_.size());
    std::iota(signature.outputs.begin(), signature.outputs.end(), 0);
  }
  std::ranges::sort(parameters_);
  for (auto& [position, elements] : parameters_)
    signature.parameters.push_back(std::move(elements));

  const bool prefer_cpu = preferred == Device::kCpu;
  const bool has_choice = model_.on_cpu != nullptr && main_ == model_.main.get() &&
                          preferred != Device::kCuda &&
                          std::ranges::count(signature.memory, Memory::kGpu) == 0;
  if (!model_.main->plan().image_maps.empty()) {
    // The cost model needs a binding, and files are bound for one program only. So they go to the
    // GPU, unless the model's settings give a size below which they do not.
    int64_t bytes = 0;
    for (const auto& [position, files] : files_) {
      for (const std::string_view file : files) bytes += std::ssize(file);
    }
    const bool on_cpu = has_choice && (prefer_cpu || bytes < model_.gpu_min_bytes.value_or(0));
    FENC_RETURN_IF_ERROR(BindWithFiles(on_cpu ? *model_.on_cpu : *main_, max_bytes));
    return std::move(call_);
  }
  FENC_RETURN_IF_ERROR(call_.Bind(has_choice && prefer_cpu ? *model_.on_cpu : *main_, max_bytes));
  if (!has_choice || prefer_cpu) return std::move(call_);
  const bool on_gpu = model_.gpu_min_bytes ? call_.input_bytes() >= *model_.gpu_min_bytes
                                           : GpuIsSooner(call_.binding(), call_.input_bytes(),
                                                         model_.runtime->cores());
  if (!on_gpu) FENC_RETURN_IF_ERROR(call_.Bind(*model_.on_cpu, max_bytes));
  return std::move(call_);
}

}  // namespace fenc

#include "client/internal/wire.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "base/quote.h"
#include "base/status.h"
#include "base/text_offsets.h"

namespace fenc::client::internal {
namespace {

// Metadata and outputs are different messages with the same three fields.
template <typename Message>
absl::StatusOr<TensorSpec> SpecFromWire(const Message& tensor) {
  const std::optional<DataType> datatype = DataTypeNamed(tensor.datatype());
  if (!datatype) {
    return Invalid("tensor ", Quote(tensor.name()), ": unknown datatype ",
                   Quote(tensor.datatype()));
  }
  return TensorSpec{.name = std::string(tensor.name()),
                    .datatype = *datatype,
                    .shape = Shape(tensor.shape().begin(), tensor.shape().end())};
}

template <typename Messages>
absl::StatusOr<std::vector<TensorSpec>> SpecsFromWire(const Messages& tensors) {
  std::vector<TensorSpec> specs;
  for (const auto& tensor : tensors) {
    absl::StatusOr<TensorSpec> spec = SpecFromWire(tensor);
    if (!spec.ok()) return spec.status();
    specs.push_back(*std::move(spec));
  }
  return specs;
}

inference::ModelInferRequest::InferInputTensor& AddInput(const TensorSpec& spec,
                                                         inference::ModelInferRequest& message) {
  auto& input = *message.add_inputs();
  input.set_name(spec.name);
  input.set_datatype(NameOf(spec.datatype));
  input.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  return input;
}

template <typename Message>
void SetRange(const SharedRange& range, Message& tensor) {
  auto& parameters = *tensor.mutable_parameters();
  parameters["shared_memory_region"].set_string_param(range.region);
  parameters["shared_memory_offset"].set_int64_param(static_cast<int64_t>(range.offset));
  parameters["shared_memory_byte_size"].set_int64_param(static_cast<int64_t>(range.size));
}

// The caller will read the range that this returns, so it must lie within the one offered.
absl::StatusOr<SharedTensor> SharedOutput(TensorSpec spec, SharedRange range,
                                          const std::string& raw) {
  if (!raw.empty()) {
    return Invalid("output ", Quote(spec.name), " came in the reply instead of in shared memory");
  }
  FENC_ASSIGN_OR_RETURN(const size_t size, ByteSize(spec.type()));
  // The shape does not tell how long strings are.
  if (spec.datatype == DataType::kBytes) return SharedTensor{std::move(spec), std::move(range)};
  if (size > range.size) {
    return Invalid("output ", Quote(spec.name), " has ", size, " bytes, but its destination holds ",
                   range.size);
  }
  range.size = size;
  return SharedTensor{std::move(spec), std::move(range)};
}

// The extension's offsets start at 0. Any that are bad stay so, and the server refuses them.
std::string JoinOffsetsAndBytes(const TensorView& view) {
  const auto count = static_cast<size_t>(Product(view.shape));
  const std::string_view all(static_cast<const char*>(view.data), view.bytes);
  const std::string_view bytes = BytesCovered(view.offsets, count, all).value_or(all);
  const auto first = static_cast<uint32_t>(bytes.data() - all.data());
  std::string raw;
  raw.reserve((count + 1) * sizeof(uint32_t) + bytes.size());
  raw.resize((count + 1) * sizeof(uint32_t));
  for (size_t i = 0; i <= count; ++i) {
    const uint32_t offset = view.offsets[i] - first;
    std::memcpy(raw.data() + i * sizeof(offset), &offset, sizeof(offset));
  }
  raw += bytes;
  return raw;
}

std::string RawContentsOf(const TensorView& view, bool text_as_offsets) {
  if (view.offsets != nullptr) return JoinOffsetsAndBytes(view);
  if (!view.indexed) return {static_cast<const char*>(view.data), static_cast<size_t>(view.bytes)};
  const std::span texts(static_cast<const Text*>(view.data), view.bytes / sizeof(Text));
  std::string raw(text_as_offsets ? BytesAsOffsets(texts) : BytesOfTexts(texts), '\0');
  if (text_as_offsets) {
    ToOffsets(texts, raw.data());
    return raw;
  }
  char* next = raw.data();
  for (const Text text : texts) next = WriteText(ViewOf(text), next);
  return raw;
}

StageStatistics StageFromWire(const inference::StatisticDuration& stage) {
  return {.count = stage.count(), .total = absl::Nanoseconds(stage.ns())};
}

}  // namespace

inference::ModelInferRequest ToWire(const InferRequest& request) {
  inference::ModelInferRequest message;
  message.set_model_name(request.model.name);
  message.set_model_version(request.model.version);
  message.set_id(request.id);
  if (request.ask_fingerprint) {
    (*message.mutable_parameters())[kFingerprintProperty].set_bool_param(true);
  }
  for (const Tensor& tensor : request.inputs) {
    AddInput({tensor.name(), tensor.datatype(), tensor.shape()}, message);
    message.add_raw_input_contents(std::string(tensor.raw()));
  }
  for (const TensorView& view : request.borrowed_inputs) {
    auto& input = AddInput(
        {std::string(view.name), view.datatype, {view.shape.begin(), view.shape.end()}}, message);
    if (view.offsets != nullptr || (view.indexed && request.text_as_offsets))
      (*input.mutable_parameters())[kTextOffsets].set_bool_param(true);
    message.add_raw_input_contents(RawContentsOf(view, request.text_as_offsets));
  }
  // An input in shared memory takes no raw slot, though an output there takes an empty one.
  for (const SharedTensor& tensor : request.shared_inputs) {
    SetRange(tensor.range, AddInput(tensor.spec, message));
  }
  for (const RequestedOutput& wanted : request.outputs) {
    auto& output = *message.add_outputs();
    output.set_name(wanted.name);
    if (wanted.destination) SetRange(*wanted.destination, output);
  }
  return message;
}

std::vector<ModelStatus> FromWire(const inference::RepositoryIndexResponse& response) {
  std::vector<ModelStatus> models;
  for (const auto& model : response.models()) {
    models.push_back({.name = std::string(model.name()),
                      .version = std::string(model.version()),
                      .state = std::string(model.state()),
                      .reason = std::string(model.reason())});
  }
  return models;
}

absl::StatusOr<ModelDescription> FromWire(const inference::ModelMetadataResponse& response) {
  auto inputs = SpecsFromWire(response.inputs());
  if (!inputs.ok()) return inputs.status();
  auto outputs = SpecsFromWire(response.outputs());
  if (!outputs.ok()) return outputs.status();

  ModelDescription model{.name = std::string(response.name()),
                         .platform = std::string(response.platform()),
                         .inputs = *std::move(inputs),
                         .outputs = *std::move(outputs)};
  model.versions.assign(response.versions().begin(), response.versions().end());
  for (const auto& [key, value] : response.properties()) model.properties.emplace(key, value);
  return model;
}

std::vector<ModelStatistics> FromWire(const inference::ModelStatisticsResponse& response) {
  std::vector<ModelStatistics> models;
  for (const auto& model : response.model_stats()) {
    const inference::InferStatistics& stages = model.inference_stats();
    models.push_back(
        {.model = {std::string(model.name()), std::string(model.version())},
         .last_inference = absl::UnixEpoch() + absl::Milliseconds(model.last_inference()),
         .rows = model.inference_count(),
         .executions = model.execution_count(),
         .success = StageFromWire(stages.success()),
         .fail = StageFromWire(stages.fail()),
         .queue = StageFromWire(stages.queue()),
         .compute_input = StageFromWire(stages.compute_input()),
         .compute_infer = StageFromWire(stages.compute_infer()),
         .compute_output = StageFromWire(stages.compute_output())});
  }
  return models;
}

absl::StatusOr<InferResult> FromWire(inference::ModelInferResponse response,
                                     const std::vector<RequestedOutput>& wanted) {
  if (response.raw_output_contents_size() != response.outputs_size()) {
    return Invalid(response.outputs_size(), " outputs came with ",
                   response.raw_output_contents_size(), " raw contents; only raw replies are read");
  }
  InferResult result{.model = {.name = std::string(response.model_name()),
                               .version = std::string(response.model_version())},
                     .id = std::string(response.id())};
  const auto fingerprint = response.parameters().find(kFingerprintProperty);
  if (fingerprint != response.parameters().end()) {
    result.fingerprint = fingerprint->second.string_param();
  }
  const auto update = response.parameters().find(kUpdateProperty);
  if (update != response.parameters().end()) result.update = update->second.int64_param();
  for (int i = 0; i < response.outputs_size(); ++i) {
    FENC_ASSIGN_OR_RETURN(TensorSpec spec, SpecFromWire(response.outputs(i)));
    std::string& raw = *response.mutable_raw_output_contents(i);
    const auto asked = std::ranges::find(wanted, spec.name, &RequestedOutput::name);
    if (asked != wanted.end() && asked->destination) {
      FENC_ASSIGN_OR_RETURN(SharedTensor tensor,
                            SharedOutput(std::move(spec), *asked->destination, raw));
      result.shared_outputs.push_back(std::move(tensor));
    } else {
      FENC_ASSIGN_OR_RETURN(Tensor tensor, Tensor::FromRaw(std::move(spec.name), spec.datatype,
                                                           std::move(spec.shape), std::move(raw)));
      result.outputs.push_back(std::move(tensor));
    }
  }
  for (const RequestedOutput& output : wanted) {
    const auto is_it = [&](const SharedTensor& tensor) { return tensor.spec.name == output.name; };
    if (std::ranges::none_of(result.shared_outputs, is_it)) {
      FENC_RETURN_IF_ERROR(result.Output(output.name).status());
    }
  }
  return result;
}

}  // namespace fenc::client::internal

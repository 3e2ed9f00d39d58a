#include "client/internal/wire.h"

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"

namespace fenc::client::internal {
namespace {

// Metadata and outputs are different messages with the same three fields.
template <typename Message>
absl::StatusOr<TensorSpec> SpecFromWire(const Message& tensor) {
  const absl::StatusOr<DataType> datatype = ParseDataType(tensor.datatype());
  if (!datatype.ok()) {
    return absl::InvalidArgumentError(
        absl::StrFormat(R"(tensor "%s": %s)", tensor.name(), datatype.status().message()));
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

}  // namespace

inference::ModelInferRequest ToWire(const InferRequest& request) {
  inference::ModelInferRequest message;
  message.set_model_name(request.model.name);
  message.set_model_version(request.model.version);
  message.set_id(request.id);
  for (const Tensor& tensor : request.inputs) {
    auto& input = *message.add_inputs();
    input.set_name(tensor.name());
    input.set_datatype(std::string(DataTypeName(tensor.datatype())));
    input.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
    message.add_raw_input_contents(std::string(tensor.raw()));
  }
  for (const RequestedOutput& output : request.outputs) {
    message.add_outputs()->set_name(output.name);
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

absl::StatusOr<InferResult> FromWire(inference::ModelInferResponse response) {
  if (response.raw_output_contents_size() != response.outputs_size()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%d outputs came with %d raw contents; only raw replies are read",
                        response.outputs_size(), response.raw_output_contents_size()));
  }
  InferResult result{.model = {.name = std::string(response.model_name()),
                               .version = std::string(response.model_version())},
                     .id = std::string(response.id())};
  for (int i = 0; i < response.outputs_size(); ++i) {
    absl::StatusOr<TensorSpec> spec = SpecFromWire(response.outputs(i));
    if (!spec.ok()) return spec.status();
    absl::StatusOr<Tensor> tensor =
        Tensor::FromRaw(std::move(spec->name), spec->datatype, std::move(spec->shape),
                        std::move(*response.mutable_raw_output_contents(i)));
    if (!tensor.ok()) return tensor.status();
    result.outputs.push_back(*std::move(tensor));
  }
  return result;
}

}  // namespace fenc::client::internal

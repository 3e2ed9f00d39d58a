#include "server/rpc/metadata.h"

#include <absl/strings/str_cat.h>

namespace fenc {
namespace {

constexpr const char* kPlatform = "onnx_onnxv1";

// The protocol cannot say "any rank", so such a tensor is shown as a list.
void CopyShape(const TensorType& type, google::protobuf::RepeatedField<int64_t>& shape) {
  if (type.any_rank) shape.Add(kFreeDim);
  shape.Add(type.shape.begin(), type.shape.end());
}

void Fill(const Plan& plan, const Port& port,
          inference::ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(port.name);
  tensor.set_datatype(NameOf(plan.TypeOf(port).dtype));
  CopyShape(plan.TypeOf(port), *tensor.mutable_shape());
}

template <typename ConfigTensor>
void Fill(const Plan& plan, const Port& port, ConfigTensor& tensor) {
  inference::DataType type = inference::TYPE_STRING;  // The one that is spelled differently.
  inference::DataType_Parse(absl::StrCat("TYPE_", NameOf(plan.TypeOf(port).dtype)), &type);
  tensor.set_name(port.name);
  tensor.set_data_type(type);
  CopyShape(plan.TypeOf(port), *tensor.mutable_dims());
}

}  // namespace

void FillMetadata(const Model& model, inference::ModelMetadataResponse& metadata) {
  metadata.set_name(model.name);
  metadata.add_versions(model.version);
  metadata.set_platform(kPlatform);
  for (const Port& port : model.plan().inputs) Fill(model.plan(), port, *metadata.add_inputs());
  for (const Port& port : model.plan().outputs) Fill(model.plan(), port, *metadata.add_outputs());
  (*metadata.mutable_properties())["fenc.plan"] = model.plan_json;
}

// max_batch_size stays 0, which means that the shapes are whole, batch axis included.
void FillConfig(const Model& model, inference::ModelConfig& config) {
  config.set_name(model.name);
  config.set_platform(kPlatform);
  config.set_backend("fenc");
  for (const Port& port : model.plan().inputs) Fill(model.plan(), port, *config.add_input());
  for (const Port& port : model.plan().outputs) Fill(model.plan(), port, *config.add_output());
}

}  // namespace fenc

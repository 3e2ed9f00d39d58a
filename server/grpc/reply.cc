#include "server/grpc/reply.h"

#include "server/protocol/parameters.h"

namespace fenc {

// Outputs are always raw: stock clients cannot read typed ones.
void Encode(Response& response, Reply& reply) {
  const ServedModel& model = *response.model;
  reply.fields.set_model_name(model.name);
  reply.fields.set_model_version(model.version);
  if (response.with_fingerprint) {
    (*reply.fields.mutable_parameters())[kFingerprint].set_string_param(model.fingerprint);
    (*reply.fields.mutable_parameters())[kUpdate].set_int64_param(response.update);
  }
  reply.raw_outputs.reserve(response.outputs.size());
  for (ResponseOutput& output : response.outputs) {
    auto& fields = *reply.fields.add_outputs();
    fields.set_name(output.name);
    fields.set_datatype(NameOf(output.type.dtype));
    fields.mutable_shape()->Add(output.type.shape.begin(), output.type.shape.end());
    reply.raw_outputs.push_back(std::move(output.data));  // One in a region keeps its slot.
    if (output.range == nullptr) continue;
    auto& parameters = *fields.mutable_parameters();
    parameters[kRegionName].set_string_param(output.range->region_name());
    parameters[kRegionOffset].set_int64_param(output.range->offset());
    parameters[kRegionSize].set_int64_param(output.bytes_in_range);
  }
}

}  // namespace fenc

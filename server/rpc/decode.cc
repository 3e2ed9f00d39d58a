#include "server/rpc/decode.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"
#include "server/rpc/contents.h"

namespace fenc {
namespace {

using Input = inference::ModelInferRequest::InferInputTensor;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

std::string NamesOf(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return QuoteList(names);
}

// Other parameters are ignored; these two would change what the tensor means.
absl::Status RefuseExtensions(const Parameters& parameters) {
  if (parameters.empty()) return absl::OkStatus();
  if (parameters.contains("shared_memory_region")) {
    return Unsupported("shared memory is not supported");
  }
  if (parameters.contains("classification")) return Unsupported("classification is not supported");
  return absl::OkStatus();
}

absl::StatusOr<TensorType> ReadType(const Input& input, const TensorType& declared,
                                    const Model& model) {
  const std::optional<DType> dtype = DTypeNamed(input.datatype());
  if (!dtype) {
    return Invalid("expected ", ToString(declared), ", got the datatype ", Quote(input.datatype()));
  }
  if (input.shape_size() > kMaxTensorRank) {
    return Invalid("rank ", input.shape_size(), " is past the limit of ", kMaxTensorRank);
  }
  TensorType type{*dtype, {input.shape().begin(), input.shape().end()}};
  if (!Matches(declared, type)) {
    return Invalid("expected ", ToString(declared), ", got ", ToString(type),
                   "; see fenc describe ", Quote(model.name));
  }
  return type;
}

// `raw` is null in a typed request.
absl::Status DecodeInput(const Input& input, const std::string* raw, int position,
                         const Model& model, DecodedRequest& decoded) {
  const TensorType& declared = model.plan().TypeOf(model.plan().inputs[position]);
  FENC_ASSIGN_OR_RETURN(TensorType type, ReadType(input, declared, model));
  FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(type));
  const int64_t typed = CountTyped(input.contents());
  if (raw == nullptr) {
    FENC_ASSIGN_OR_RETURN(decoded.inputs[position], ReadTyped(input.contents(), type, decoded));
    if (typed != Product(type.shape)) return Invalid("it has contents of another type too");
  } else if (typed > 0) {
    return Invalid(
        "it has typed contents in a request with raw_input_contents; use one or the other");
  } else if (type.dtype == DType::kString) {
    FENC_ASSIGN_OR_RETURN(decoded.inputs[position], ReadRawTexts(*raw, type, decoded));
  } else if (std::ssize(*raw) != bytes) {
    return Invalid(ToString(type), " needs ", bytes, " bytes, got ", raw->size());
  } else {
    decoded.inputs[position] = raw->data();
  }
  decoded.bytes += raw != nullptr ? std::ssize(*raw) : bytes;
  decoded.signature.inputs[position] = std::move(type.shape);
  return absl::OkStatus();
}

absl::Status DecodeInputs(const inference::ModelInferRequest& request, const Model& model,
                          DecodedRequest& decoded) {
  const std::vector<Port>& ports = model.plan().inputs;
  for (const Input& input : request.inputs())
    FENC_RETURN_IF_ERROR(RefuseExtensions(input.parameters()));
  const int raws = request.raw_input_contents_size();
  if (raws != 0 && raws != request.inputs_size()) {
    return Invalid("the request has ", request.inputs_size(), " inputs but ", raws,
                   " raw_input_contents");
  }
  decoded.inputs.resize(ports.size());
  decoded.signature.inputs.resize(ports.size());
  std::vector<bool> seen(ports.size());
  for (int i = 0; i < request.inputs_size(); ++i) {
    const Input& input = request.inputs(i);
    const auto found = model.inputs.find(input.name());
    if (found == model.inputs.end()) {
      return Invalid("there is no input ", Quote(input.name()),
                     "; the inputs are: ", NamesOf(ports));
    }
    if (seen[found->second]) return Invalid("input ", Quote(input.name()), " is sent twice");
    seen[found->second] = true;
    const std::string* raw = raws > 0 ? &request.raw_input_contents(i) : nullptr;
    if (absl::Status status = DecodeInput(input, raw, found->second, model, decoded);
        !status.ok()) {
      return Annotate(status, "input ", Quote(input.name()));
    }
  }
  if (const auto missing = std::ranges::find(seen, false); missing != seen.end()) {
    return Invalid("input ", Quote(ports[missing - seen.begin()].name), " is missing");
  }
  return absl::OkStatus();
}

// Some inputs, such as a Reshape's sizes, decide shapes. Their bytes are part of the signature.
absl::Status CopyParameters(const Plan& plan, DecodedRequest& decoded) {
  constexpr int64_t kMostBytes = 4096;
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const Value& value = plan.values[plan.inputs[i].value];
    if (!value.is_parameter) continue;
    const int64_t bytes = Product(decoded.signature.inputs[i]) * SizeOf(value.type.dtype);
    if (bytes > kMostBytes) {
      return Invalid("input ", Quote(plan.inputs[i].name),
                     " decides a shape, so it may have at most ", kMostBytes, " bytes; got ",
                     bytes);
    }
    const auto* data = static_cast<const char*>(decoded.inputs[i]);
    decoded.signature.parameters.emplace_back(data, data + bytes);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int>> DecodeOutputs(const inference::ModelInferRequest& request,
                                               const Model& model) {
  std::vector<int> wanted;
  for (const auto& output : request.outputs()) {
    FENC_RETURN_IF_ERROR(RefuseExtensions(output.parameters()));
    const auto found = model.outputs.find(output.name());
    if (found == model.outputs.end()) {
      return Invalid("there is no output ", Quote(output.name()),
                     "; the outputs are: ", NamesOf(model.plan().outputs));
    }
    if (std::ranges::count(wanted, found->second) > 0) {
      return Invalid("output ", Quote(output.name()), " is asked for twice");
    }
    wanted.push_back(found->second);
  }
  if (wanted.empty()) {
    wanted.resize(model.outputs.size());
    std::iota(wanted.begin(), wanted.end(), 0);
  }
  return wanted;
}

}  // namespace

absl::StatusOr<DecodedRequest> Decode(const inference::ModelInferRequest& request,
                                      const Model& model) {
  DecodedRequest decoded;
  FENC_RETURN_IF_ERROR(DecodeInputs(request, model, decoded));
  FENC_RETURN_IF_ERROR(CopyParameters(model.plan(), decoded));
  FENC_ASSIGN_OR_RETURN(decoded.signature.outputs, DecodeOutputs(request, model));
  if (const auto found = request.parameters().find("timeout");
      found != request.parameters().end()) {
    const inference::InferParameter& timeout = found->second;
    if (!timeout.has_int64_param() || timeout.int64_param() < 0) {
      return Invalid("the timeout parameter must be an int64 number of microseconds, 0 or more");
    }
    if (timeout.int64_param() > 0) decoded.queue_timeout.emplace(timeout.int64_param());
  }
  return decoded;
}

}  // namespace fenc

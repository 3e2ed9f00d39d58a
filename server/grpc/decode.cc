#include "server/grpc/decode.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/quote.h"
#include "base/status.h"
#include "server/grpc/contents.h"

namespace fenc {
namespace {

using Input = inference::ModelInferRequest::InferInputTensor;

constexpr int64_t kMostParameterBytes = 4096;

std::string NamesOf(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return QuoteList(names);
}

absl::StatusOr<TensorType> ReadType(const Input& input, const TensorType& declared,
                                    const ServedModel& model) {
  const std::optional<DataType> dtype = DataTypeNamed(input.datatype());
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

class Decoder {
 public:
  Decoder(const RequestMessage& message, const ServedModel& model, const DecodeOptions& options,
          Request& request, Decoded& decoded)
      : message_(message),
        model_(model),
        plan_(model.plan()),
        options_(options),
        request_(request),
        decoded_(decoded) {}

  absl::Status Run() {
    FENC_RETURN_IF_ERROR(ReadOutputs());
    FENC_RETURN_IF_ERROR(ReadInputs());
    CopyParameters();
    NoteMemory();
    const Parameters& parameters = message_.fields().parameters();
    const auto asked = parameters.find(kFingerprint);
    decoded_.wants_fingerprint = asked != parameters.end() && asked->second.bool_param();
    return ReadTimeout();
  }

 private:
  absl::Status ReadOutputs() {
    std::vector<int>& wanted = request_.signature.outputs;
    std::vector<bool> seen(plan_.outputs.size());
    for (const auto& output : message_.fields().outputs()) {
      const auto found = model_.outputs.find(output.name());
      if (found == model_.outputs.end()) {
        return Invalid("there is no output ", Quote(output.name()),
                       "; the outputs are: ", NamesOf(plan_.outputs));
      }
      if (seen[found->second])
        return Invalid("output ", Quote(output.name()), " is asked for twice");
      seen[found->second] = true;
      // Other unknown parameters are ignored; this one would change what the tensor means.
      if (!output.parameters().empty() && output.parameters().contains("classification"))
        return Unsupported("classification is not supported");
      auto shared = SharedRange::Of(output.parameters(), options_.regions);
      if (!shared.ok()) return Annotate(shared.status(), "output ", Quote(output.name()));
      if (*shared && AnOutputOverlaps(**shared))
        return Invalid("output ", Quote(output.name()), " overlaps another in shared memory");
      const DataType type = plan_.TypeOf(plan_.outputs[found->second]).dtype;
      wanted.push_back(found->second);
      request_.outputs.push_back(*shared ? (*shared)->InPlaceFor(type) : std::nullopt);
      decoded_.shared_outputs.push_back(*std::move(shared));
    }
    if (wanted.empty()) {
      wanted.resize(plan_.outputs.size());
      std::iota(wanted.begin(), wanted.end(), 0);
      request_.outputs.resize(wanted.size());
      decoded_.shared_outputs.resize(wanted.size());
    }
    return absl::OkStatus();
  }

  absl::Status ReadInputs() {
    const auto& inputs = message_.fields().inputs();
    const auto is_in_message = [](const Input& input) {
      return input.parameters().empty() || !input.parameters().contains("shared_memory_region");
    };
    const auto in_message = std::ranges::count_if(inputs, is_in_message);
    const auto raws = std::ssize(message_.raw_inputs());
    if (raws != 0 && raws != in_message) {
      return Invalid("the request has ", in_message, " inputs",
                     in_message < inputs.size() ? " outside shared memory" : "", " but ", raws,
                     " raw_input_contents");
    }
    request_.inputs.resize(plan_.inputs.size());
    request_.signature.inputs.resize(plan_.inputs.size());
    std::vector<bool> seen(plan_.inputs.size());
    for (const Input& input : inputs) {
      const auto found = model_.inputs.find(input.name());
      if (found == model_.inputs.end()) {
        return Invalid("there is no input ", Quote(input.name()),
                       "; the inputs are: ", NamesOf(plan_.inputs));
      }
      if (seen[found->second]) return Invalid("input ", Quote(input.name()), " is sent twice");
      seen[found->second] = true;
      if (const absl::Status status = ReadInput(input, found->second); !status.ok())
        return Annotate(status, "input ", Quote(input.name()));
    }
    if (const auto missing = std::ranges::find(seen, false); missing != seen.end()) {
      return Invalid("input ", Quote(plan_.inputs[missing - seen.begin()].name), " is missing");
    }
    return absl::OkStatus();
  }

  absl::Status ReadInput(const Input& input, int position) {
    const Value& declared = plan_.values[plan_.inputs[position].value];
    FENC_ASSIGN_OR_RETURN(TensorType type, ReadType(input, declared.type, model_));
    FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(type));
    FENC_ASSIGN_OR_RETURN(const auto shared, SharedRange::Of(input.parameters(), options_.regions));
    if (declared.is_parameter && bytes > kMostParameterBytes) {
      return Invalid("it decides a shape, so it may have at most ", kMostParameterBytes,
                     " bytes; got ", bytes);
    }
    RequestInput& target = request_.inputs[position];
    request_.signature.inputs[position] = type.shape;
    const int64_t typed = CountTyped(input.contents());
    if (!shared && message_.raw_inputs().empty()) {
      FENC_ASSIGN_OR_RETURN(const void* elements, ReadTyped(input.contents(), type, decoded_));
      if (typed != Product(type.shape)) return Invalid("it has contents of another type too");
      target.pieces = {{static_cast<const char*>(elements), static_cast<size_t>(bytes)}};
      return Count(bytes);
    }
    if (typed > 0) {
      return Invalid("it has typed contents ",
                     shared ? "and a shared_memory_region" : "in a request with raw_input_contents",
                     "; use one or the other");
    }
    if (!shared) target.pieces = message_.raw_inputs()[next_raw_++];
    const int64_t given = shared ? shared->size() : SizeOf(target.pieces);
    if (type.dtype != DataType::kBytes && given != bytes)
      return Invalid(ToString(type), " needs ", bytes, " bytes, got ", given);
    FENC_RETURN_IF_ERROR(shared ? ReadShared(*shared, declared, target) : Count(given));
    if (type.dtype != DataType::kBytes) return absl::OkStatus();
    // A pointer to each string, of which there cannot be more than fit, and the pieces joined.
    FENC_RETURN_IF_ERROR(Reserve(std::min(bytes, 2 * given) + (shared ? 0 : given)));
    FENC_ASSIGN_OR_RETURN(const void* texts, ReadRawTexts(target.pieces, type, decoded_));
    target.pieces = {{static_cast<const char*>(texts), static_cast<size_t>(bytes)}};
    return absl::OkStatus();
  }

  absl::Status ReadShared(const SharedRange& range, const Value& declared, RequestInput& target) {
    decoded_.shared_inputs.push_back(range);
    if (!declared.is_parameter && !AnOutputOverlaps(range))
      target.in_place = range.InPlaceFor(declared.type.dtype);
    if (target.in_place) return absl::OkStatus();
    FENC_RETURN_IF_ERROR(Annotate(Count(range.size()), "it cannot be read in place"));
    FENC_RETURN_IF_ERROR(Reserve(range.size()));
    FENC_ASSIGN_OR_RETURN(const HostBuffer copy, range.Read());
    target.pieces = {
        {decoded_.buffers.emplace_back(copy).data<char>(), static_cast<size_t>(copy.size())}};
    return absl::OkStatus();
  }

  bool AnOutputOverlaps(const SharedRange& range) const {
    return std::ranges::any_of(decoded_.shared_outputs, [&](const auto& output) {
      return output && output->Overlaps(range);
    });
  }

  // Small buffers are counted with the rest, when the request is admitted.
  absl::Status Reserve(int64_t bytes) const {
    constexpr int64_t kLarge = 256 << 10;
    return bytes < kLarge ? absl::OkStatus() : options_.reserve(bytes);
  }

  absl::Status Count(int64_t bytes) {
    decoded_.bytes += bytes;
    if (decoded_.bytes <= options_.max_request_bytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat("with it the inputs have ", decoded_.bytes,
                                                     " bytes; --max-request-bytes is ",
                                                     options_.max_request_bytes));
  }

  // Some inputs, such as a Reshape's sizes, decide shapes. Their bytes are part of the signature.
  void CopyParameters() {
    for (size_t i = 0; i < plan_.inputs.size(); ++i) {
      if (!plan_.values[plan_.inputs[i].value].is_parameter) continue;
      const Pieces& pieces = request_.inputs[i].pieces;
      Gather(pieces, request_.signature.parameters.emplace_back(SizeOf(pieces), '\0').data());
    }
  }

  void NoteMemory() {
    const auto is_shared = [](const auto& output) { return output.has_value(); };
    if (decoded_.shared_inputs.empty() && std::ranges::none_of(request_.outputs, is_shared)) return;
    request_.NoteMemory(Memory::kPageable, Memory::kPageable, request_.signature);
  }

  absl::Status ReadTimeout() {
    const Parameters& parameters = message_.fields().parameters();
    const auto found = parameters.find("timeout");
    if (found == parameters.end()) return absl::OkStatus();
    const inference::InferParameter& timeout = found->second;
    if (!timeout.has_int64_param() || timeout.int64_param() < 0) {
      return Invalid("the timeout parameter must be an int64 number of microseconds, 0 or more");
    }
    // Clients spell "none" as 0 or as the largest number, which would overflow the clock.
    const std::chrono::microseconds given(timeout.int64_param());
    if (given.count() > 0 && given < std::chrono::years(1)) decoded_.queue_timeout = given;
    return absl::OkStatus();
  }

  const RequestMessage& message_;
  const ServedModel& model_;
  const Plan& plan_;
  const DecodeOptions& options_;
  Request& request_;
  Decoded& decoded_;
  size_t next_raw_ = 0;
};

}  // namespace

absl::Status Decode(const RequestMessage& message, const ServedModel& model,
                    const DecodeOptions& options, Request& request, Decoded& decoded) {
  return Decoder(message, model, options, request, decoded).Run();
}

}  // namespace fenc

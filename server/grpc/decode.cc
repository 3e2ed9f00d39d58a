#include "server/grpc/decode.h"

#include <algorithm>
#include <utility>

#include "base/quote.h"
#include "base/status.h"
#include "base/text_offsets.h"
#include "server/grpc/contents.h"
#include "server/protocol/parameters.h"

namespace fenc {
namespace {

using Input = inference::ModelInferRequest::InferInputTensor;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

absl::Status ParseWithinLimits(RequestMessage& message, const ReadOptions& options) {
  const MessageCounts& counts = message.unparsed();
  if (counts.parsed_bytes == 0) return absl::OkStatus();
  if (counts.min_tensor_bytes > options.max_request_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("its typed contents have ", counts.min_tensor_bytes,
                     " bytes; --max-request-bytes is ", options.max_request_bytes));
  }
  FENC_RETURN_IF_ERROR(options.reserve(counts.parsed_bytes));
  return message.ParseRest();
}

absl::StatusOr<int64_t> ReadCount(const Parameters& parameters, const char* name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return 0;
  if (!found->second.has_int64_param() || found->second.int64_param() < 0)
    return Invalid(name, " must be an int64, 0 or more");
  return found->second.int64_param();
}

// Nothing if the parameters name no region.
absl::StatusOr<std::optional<SharedRange>> ReadRange(const Parameters& parameters,
                                                     const Regions& regions) {
  if (parameters.empty()) return std::nullopt;
  const auto name = parameters.find(kRegionName);
  if (name == parameters.end()) {
    if (!parameters.contains(kRegionSize) && !parameters.contains(kRegionOffset))
      return std::nullopt;
    return Invalid("it has a size or an offset in shared memory, but no ", kRegionName);
  }
  if (!name->second.has_string_param()) return Invalid(kRegionName, " must be a string");
  if (!parameters.contains(kRegionSize))
    return Invalid("it has a ", kRegionName, " but no ", kRegionSize);
  FENC_ASSIGN_OR_RETURN(const int64_t size, ReadCount(parameters, kRegionSize));
  FENC_ASSIGN_OR_RETURN(const int64_t offset, ReadCount(parameters, kRegionOffset));
  return SharedRange::Of(regions, name->second.string_param(), offset, size);
}

absl::Status ReadOutputs(const RequestMessage& message, RequestReader& reader) {
  for (const auto& output : message.fields().outputs()) {
    // Other unknown parameters are ignored; this one would change what the tensor means.
    if (!output.parameters().empty() && output.parameters().contains("classification"))
      return Unsupported("classification is not supported");
    auto range = ReadRange(output.parameters(), reader.options().regions);
    if (!range.ok()) return Annotate(range.status(), "output ", Quote(output.name()));
    FENC_RETURN_IF_ERROR(reader.AddOutput(output.name(), *std::move(range)));
  }
  return absl::OkStatus();
}

// `raws` are the raw contents that no input has taken yet, and `all_typed` says there never were
// any.
absl::Status ReadData(const Input& given, const CallInput& input, bool all_typed,
                      std::span<const Pieces>& raws, RequestReader& reader) {
  FENC_ASSIGN_OR_RETURN(const auto range, ReadRange(given.parameters(), reader.options().regions));
  const int64_t typed = CountTyped(given.contents());
  const auto layout =
      given.parameters().empty() ? given.parameters().end() : given.parameters().find(kTextOffsets);
  const bool as_offsets = layout != given.parameters().end();
  if (as_offsets && (!layout->second.bool_param() || input.type.dtype != DataType::kBytes ||
                     (!range && all_typed))) {
    return Invalid(kTextOffsets,
                   " must be the bool true, on BYTES that are raw or in shared memory");
  }
  if (!range && all_typed) {
    FENC_ASSIGN_OR_RETURN(const void* elements,
                          ReadTyped(given.contents(), input.type, reader.decoded()));
    if (typed != Product(input.type.shape)) return Invalid("it has contents of another type too");
    return reader.SetElements(input, elements);
  }
  if (typed > 0) {
    return Invalid("it has typed contents ",
                   range ? "and a shared_memory_region" : "in a request with raw_input_contents",
                   "; use one or the other");
  }
  if (range) return reader.SetShared(input, *range, as_offsets);
  return reader.SetRaw(input, std::exchange(raws, raws.subspan(1)).front(), as_offsets);
}

absl::Status ReadInputs(const RequestMessage& message, RequestReader& reader) {
  const auto& inputs = message.fields().inputs();
  const auto in_message = std::ranges::count_if(inputs, [](const Input& input) {
    return input.parameters().empty() || !input.parameters().contains(kRegionName);
  });
  std::span<const Pieces> raws = message.raw_inputs();
  const bool all_typed = raws.empty();
  if (!all_typed && std::ssize(raws) != in_message) {
    return Invalid("the request has ", in_message, " inputs",
                   in_message < inputs.size() ? " outside shared memory" : "", " but ", raws.size(),
                   " raw_input_contents");
  }
  for (const Input& given : inputs) {
    const std::span<const int64_t> shape(given.shape().data(), given.shape().size());
    FENC_ASSIGN_OR_RETURN(const CallInput input,
                          reader.AddInput(given.name(), given.datatype(), shape));
    if (const absl::Status read = ReadData(given, input, all_typed, raws, reader); !read.ok())
      return Annotate(read, "input ", Quote(given.name()));
  }
  return absl::OkStatus();
}

absl::Status ReadParameters(const Parameters& parameters, Decoded& decoded) {
  const auto asked = parameters.find(kFingerprint);
  decoded.wants_fingerprint = asked != parameters.end() && asked->second.bool_param();
  const auto found = parameters.find("timeout");
  if (found == parameters.end()) return absl::OkStatus();
  const inference::InferParameter& timeout = found->second;
  return decoded.SetQueueTimeout(timeout.has_int64_param() ? timeout.int64_param() : -1);
}

}  // namespace

absl::Status Decode(RequestMessage& message, RequestReader& reader) {
  FENC_RETURN_IF_ERROR(ParseWithinLimits(message, reader.options()));
  FENC_RETURN_IF_ERROR(ReadOutputs(message, reader));
  FENC_RETURN_IF_ERROR(ReadInputs(message, reader));
  return ReadParameters(message.fields().parameters(), reader.decoded());
}

}  // namespace fenc

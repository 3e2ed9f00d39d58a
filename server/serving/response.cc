#include "server/serving/response.h"

#include "base/quote.h"
#include "base/status.h"
#include "base/text.h"

namespace fenc {
namespace {

// A step leaves pointers in an output of strings; a client needs what they point to.
absl::StatusOr<HostBuffer> WriteTexts(const HostBuffer& pointers, int64_t& reply_bytes,
                                      Admission& admission, Response& response) {
  const std::span texts(pointers.data<const Text>(), pointers.size() / sizeof(Text));
  const int64_t bytes = BytesOfTexts(texts);
  reply_bytes += bytes - pointers.size();
  FENC_RETURN_IF_ERROR(admission.CheckReply(reply_bytes));
  FENC_ASSIGN_OR_RETURN(const Admission::Hold hold, admission.Reserve(bytes, response.holds));
  response.holds.push_back(hold);
  return JoinTexts(texts, bytes);
}

}  // namespace

absl::Status AddOutputs(const Request& request, const Decoded& decoded, Completion& completion,
                        Admission& admission, Response& response) {
  std::vector<HostBuffer>& outputs = completion.outputs;
  const Call& call = request.call();
  int64_t reply_bytes = request.output_bytes;
  response.outputs.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Literal* late = completion.outcome.LateOutput(i);
    ResponseOutput output{call.output_name(i), late != nullptr ? late->type : call.output_type(i),
                          std::move(outputs[i])};
    if (late != nullptr) {
      output.data = late->data;
      FENC_RETURN_IF_ERROR(admission.CheckReply(reply_bytes += late->data.size()));
    }
    if (output.type.dtype == DataType::kBytes) {
      FENC_ASSIGN_OR_RETURN(output.data, WriteTexts(output.data, reply_bytes, admission, response));
    }
    if (const std::optional<SharedRange>& range = decoded.shared_outputs[i]) {
      const bool is_there = request.outputs[i].has_value();
      absl::Status status = is_there ? absl::OkStatus() : range->Write(output.data);
      status.Update(range->CheckIntact());
      if (!status.ok()) return Annotate(status, "output ", Quote(output.name));
      output.range = &*range;
      output.bytes_in_range = is_there ? call.output_bytes(i) : output.data.size();
      output.data = {};
    }
    response.outputs.push_back(std::move(output));
  }
  return absl::OkStatus();
}

}  // namespace fenc

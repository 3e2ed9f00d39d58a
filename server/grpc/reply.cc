#include "server/grpc/reply.h"

#include <span>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

const std::string& NameOfOutput(const Request& request, size_t output) {
  return request.program->plan().outputs[request.signature.outputs[output]].name;
}

// A step leaves pointers in an output of strings; a client needs what they point to.
absl::StatusOr<HostBuffer> WriteTexts(const HostBuffer& pointers, int64_t& reply_bytes,
                                      Admission& admission, Reply& reply) {
  const std::span texts(pointers.data<const Text>(), pointers.size() / sizeof(Text));
  const int64_t bytes = BytesOfTexts(texts);
  reply_bytes += bytes - pointers.size();
  FENC_RETURN_IF_ERROR(admission.CheckReply(reply_bytes));
  FENC_ASSIGN_OR_RETURN(const Admission::Hold hold, admission.Reserve(bytes, reply.holds));
  reply.holds.push_back(hold);
  FENC_ASSIGN_OR_RETURN(HostBuffer written, HostBuffer::Allocate(bytes));
  char* next = written.data<char>();
  for (const Text text : texts) next = WriteText(ViewOf(text), next);
  return written;
}

}  // namespace

absl::Status CheckOutputsFit(const Request& request, const Decoded& decoded) {
  const Binding& binding = *request.binding;
  for (size_t i = 0; i < binding.outputs.size(); ++i) {
    const std::optional<SharedRange>& range = decoded.shared_outputs[i];
    if (!range || binding.outputs[i].dtype == DataType::kBytes) continue;
    if (const absl::Status room = range->CheckRoomFor(binding.output_bytes[i]); !room.ok())
      return Annotate(room, "output ", Quote(NameOfOutput(request, i)));
  }
  return absl::OkStatus();
}

// Outputs are always raw: stock clients cannot read typed ones.
absl::Status AddOutputs(const Request& request, const Decoded& decoded,
                        std::vector<HostBuffer> outputs, Admission& admission, Reply& reply) {
  int64_t reply_bytes = request.output_bytes;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorType& type = request.binding->outputs[i];
    auto& output = *reply.fields.add_outputs();
    output.set_name(NameOfOutput(request, i));
    output.set_datatype(NameOf(type.dtype));
    output.mutable_shape()->Add(type.shape.begin(), type.shape.end());
    if (type.dtype == DataType::kBytes) {
      FENC_ASSIGN_OR_RETURN(outputs[i], WriteTexts(outputs[i], reply_bytes, admission, reply));
    }
    const std::optional<SharedRange>& range = decoded.shared_outputs[i];
    if (!range) continue;
    const bool is_there = request.outputs[i].has_value();
    absl::Status status = is_there ? absl::OkStatus() : range->Write(outputs[i]);
    status.Update(range->CheckIntact());
    if (!status.ok()) return Annotate(status, "output ", Quote(output.name()));
    range->Describe(is_there ? request.binding->output_bytes[i] : outputs[i].size(),
                    *output.mutable_parameters());
    outputs[i] = {};  // It keeps its slot.
  }
  reply.raw_outputs = std::move(outputs);
  return absl::OkStatus();
}

}  // namespace fenc

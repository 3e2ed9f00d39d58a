#include "server/http/encode.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/quote.h"
#include "base/status.h"
#include "server/http/json_elements.h"
#include "server/protocol/parameters.h"

namespace fenc {

absl::StatusOr<HttpReply> Encode(Response& response, const ReplyForm& form, Admission& admission) {
  constexpr int64_t kUsualHeadBytes = 256;
  constexpr int64_t kLargeBytes = 256 << 10;
  int64_t bytes = 0;
  for (size_t i = 0; i < response.outputs.size(); ++i) {
    const ResponseOutput& output = response.outputs[i];
    bytes += kUsualHeadBytes + (form.IsBinary(i) ? 0 : JsonBytesAtMost(output.type, output.data));
  }
  if (bytes >= kLargeBytes) {
    FENC_ASSIGN_OR_RETURN(const Admission::Hold hold, admission.Reserve(bytes, response.holds));
    response.holds.push_back(hold);
  }
  HttpReply reply;
  std::string& json = reply.json;
  json.reserve(bytes);
  const ServedModel& model = *response.model;
  json += R"({"model_name":)";
  AppendJsonString(model.name, json);
  absl::StrAppend(&json, R"(,"model_version":")", model.version, "\"");
  if (form.id) AppendJsonString(*form.id, json += R"(,"id":)");
  if (response.with_fingerprint) {
    absl::StrAppend(&json, R"(,"parameters":{")", kFingerprint, R"(":")", model.fingerprint,
                    R"(",")", kUpdate, R"(":)", response.update, "}");
  }
  json += R"(,"outputs":[)";
  for (size_t i = 0; i < response.outputs.size(); ++i) {
    ResponseOutput& output = response.outputs[i];
    AppendJsonString(output.name, json += i == 0 ? R"({"name":)" : R"(,{"name":)");
    absl::StrAppend(&json, R"(,"datatype":")", NameOf(output.type.dtype), R"(","shape":[)",
                    absl::StrJoin(output.type.shape, ","), "],");
    if (form.IsBinary(i)) {
      absl::StrAppend(&json, R"("parameters":{"binary_data_size":)", output.data.size(), "}");
      reply.tensors.push_back(std::move(output.data));
    } else if (const absl::Status written =
                   AppendJsonElements(output.type, output.data, json += R"("data":)");
               !written.ok()) {
      return Annotate(written, "output ", Quote(output.name));
    }
    json += '}';
  }
  json += "]}";
  return reply;
}

}  // namespace fenc

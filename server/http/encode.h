// Writes an inference's reply.
#pragma once

#include <absl/status/statusor.h>

#include "server/http/decode.h"
#include "server/serving/response.h"

namespace fenc {

// The memory for its text is added to the response's holds.
absl::StatusOr<HttpReply> Encode(Response& response, const ReplyForm& form, Admission& admission);

}  // namespace fenc

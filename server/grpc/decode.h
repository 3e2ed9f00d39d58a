// Finds the tensors and parameters in a ModelInferRequest.
#pragma once

#include <absl/status/status.h>

#include "server/grpc/request_message.h"
#include "server/serving/request_reader.h"

namespace fenc {

// The message has been scanned. The rest of it is parsed here, if the reader's limits allow.
absl::Status Decode(RequestMessage& message, RequestReader& reader);

}  // namespace fenc

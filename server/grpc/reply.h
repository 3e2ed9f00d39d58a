// A ModelInferResponse whose raw contents stay in the buffers that the steps wrote.
#pragma once

#include <vector>

#include <absl/status/statusor.h>

#include "proto/inference.pb.h"
#include "server/batching/request.h"
#include "server/grpc/decode.h"
#include "server/serving/admission.h"

namespace fenc {

struct Reply {
  inference::ModelInferResponse fields;  // All but raw_output_contents.
  std::vector<HostBuffer> raw_outputs;
  std::vector<Admission::Hold> holds;  // Until it has been sent.
};

// Before a request runs: whether its outputs will fit their regions.
absl::Status CheckOutputsFit(const Request& request, const Decoded& decoded);

// Adds the outputs to the reply, or writes them to their regions.
absl::Status AddOutputs(const Request& request, const Decoded& decoded,
                        std::vector<HostBuffer> outputs, Admission& admission, Reply& reply);

}  // namespace fenc

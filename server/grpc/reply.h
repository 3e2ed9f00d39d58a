// A ModelInferResponse whose raw contents stay in the buffers that the steps wrote.
#pragma once

#include <vector>

#include "proto/inference.pb.h"
#include "server/serving/response.h"

namespace fenc {

struct Reply {
  inference::ModelInferResponse fields;  // All but raw_output_contents.
  std::vector<HostBuffer> raw_outputs;
  std::vector<Admission::Hold> holds;  // Until it has been sent.
};

// Takes the outputs of a response that has succeeded.
void Encode(Response& response, Reply& reply);

}  // namespace fenc

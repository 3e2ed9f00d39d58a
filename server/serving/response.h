// What an inference gives back, for a codec to put into its own form.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "server/serving/admission.h"
#include "server/serving/request_reader.h"

namespace fenc {

struct ResponseOutput {
  const std::string& name;
  const TensorType& type;
  // In TensorView's layout, and in the buffer that the steps wrote. Empty if it is in a region.
  HostBuffer data;
  const SharedRange* range = nullptr;
  int64_t bytes_in_range = 0;
};

// It refers to its request, its completion and its model.
struct Response {
  const ServedModel* model = nullptr;
  bool with_fingerprint = false;
  int64_t update = 0;  // The last one that its tables had.
  std::vector<ResponseOutput> outputs;
  std::vector<Admission::Hold> holds;  // To be kept until the reply has been sent.
};

// Adds the outputs to the response, or writes them to their regions.
absl::Status AddOutputs(const Request& request, const Decoded& decoded, Completion& completion,
                        Admission& admission, Response& response);

}  // namespace fenc

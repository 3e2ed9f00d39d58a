// A ModelInferRequest whose raw contents stay in the fragments that they arrived in.
#pragma once

#include <vector>

#include <absl/status/status.h>

#include "proto/inference.pb.h"
#include "server/batching/request.h"

namespace fenc {

class RequestMessage {
 public:
  // Inputs, outputs, parameters and raw contents together.
  static constexpr int kMostFields = 1 << 16;

  RequestMessage();

  // Called once. The fragments' bytes must outlive this.
  absl::Status Parse(const Pieces& fragments);

  // All but raw_input_contents.
  const inference::ModelInferRequest& fields() const { return *fields_; }
  const std::vector<Pieces>& raw_inputs() const { return raw_inputs_; }

 private:
  google::protobuf::Arena arena_;
  inference::ModelInferRequest* fields_;
  std::vector<Pieces> raw_inputs_;
};

}  // namespace fenc

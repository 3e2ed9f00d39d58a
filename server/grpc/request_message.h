// A ModelInferRequest whose raw contents stay in the fragments that they arrived in.
#pragma once

#include <cstdint>
#include <vector>

#include <absl/status/status.h>

#include "proto/inference.pb.h"
#include "server/batching/request.h"
#include "server/grpc/message_counts.h"

namespace fenc {

// It is read in two steps, because typed contents grow many times over when they are parsed, and
// the limits must be checked in between.
class RequestMessage {
 public:
  // Inputs, outputs, parameters and raw contents together.
  static constexpr int kMaxFields = 1 << 16;

  RequestMessage();

  // Reads at least the model's name and version and the id. The fragments' bytes must outlive this.
  absl::Status Scan(const Pieces& fragments);

  // What ParseRest would build. It is all zero for a small message, which Scan has parsed whole.
  const MessageCounts& unparsed() const { return counts_; }
  absl::Status ParseRest();

  // All but raw_input_contents.
  const inference::ModelInferRequest& fields() const { return *fields_; }
  const std::vector<Pieces>& raw_inputs() const { return raw_inputs_; }
  int64_t parsed_bytes() const { return static_cast<int64_t>(arena_.SpaceAllocated()); }

 private:
  google::protobuf::Arena arena_;
  inference::ModelInferRequest* fields_;
  std::vector<Pieces> raw_inputs_;
  Pieces rest_;
  MessageCounts counts_;
};

}  // namespace fenc

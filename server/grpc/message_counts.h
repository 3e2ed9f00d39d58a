// Counts what a serialised ModelInferRequest holds, without building any of it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>
#include <google/protobuf/io/coded_stream.h>

#include "proto/inference.pb.h"

namespace fenc {

struct MessageCounts {
  // How many values each field of an InferTensorContents has, by the field's number.
  using TypedCounts = std::array<int, inference::InferTensorContents::kBytesContentsFieldNumber>;

  // Gives `request` its inputs, with room for exactly their values. Protobuf would otherwise grow
  // each list by doubling, and its arena would keep every smaller copy.
  void MakeRoomIn(inference::ModelInferRequest& request) const;

  std::vector<TypedCounts> inputs;
  int64_t min_tensor_bytes = 0;  // Of the typed numbers, in the narrowest types that they can be.
  int64_t parsed_bytes = 0;      // An estimate of the memory that parsing and decoding take.
};

// Also copies the model's name and version and the id into `names`.
absl::StatusOr<MessageCounts> CountMessage(google::protobuf::io::CodedInputStream& message,
                                           inference::ModelInferRequest& names);

}  // namespace fenc

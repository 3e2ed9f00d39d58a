// Parses a model's bytes, keeping its attributes' lists out of protobuf's containers.
//
// Exporters write a table as a list of millions of separate fields. Protobuf would grow its array
// by doubling, which touches and copies twice the memory that the list needs.
#pragma once

#include <map>

#include <absl/status/statusor.h>
#include <onnx/onnx_pb.h>

#include "server/graph/tensor.h"

namespace fenc {

struct ParsedModel {
  onnx::ModelProto proto;
  // The `ints` or `strings` of the main graph's attributes, which are left without them.
  std::map<const onnx::AttributeProto*, Tensor> lists;
};

// DATA_LOSS if the bytes are not a ModelProto.
absl::Status ParseModel(const HostBuffer& bytes, ParsedModel& model);

}  // namespace fenc

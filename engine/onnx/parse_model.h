// Parses a model's bytes within fixed limits, keeping its tables out of protobuf's containers.
//
// Protobuf's own parser makes an object of up to hundreds of bytes from two bytes of the file, and
// gives no chance to refuse. It also doubles a list's array as it grows, and allocates each string
// of a table by itself. This parser counts whatever repeats before it allocates anything for it,
// gives each table one buffer of the right size, and skips the fields that fenc never reads.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>

#include <absl/status/status.h>
#include <onnx/onnx_pb.h>

#include "engine/graph/literal.h"

namespace fenc {

// With a tensor's name after it: the key in a model's metadata whose value names its columns.
inline constexpr std::string_view kColumnNamesKey = "fenc.columns.";

struct ParsedModel {
  // The opsets, fenc's metadata, the functions, and each graph's nodes, initializers, inputs and
  // outputs.
  onnx::ModelProto proto;
  // Lists that `proto` is left without: an attribute's `ints`, `floats` or `strings`, and a
  // tensor's `string_data`.
  std::map<const google::protobuf::MessageLite*, Literal> lists;
};

// Asked before memory is taken, with the total so far. An error ends the work.
using AdmitBytes = std::function<absl::Status(int64_t bytes)>;

// DATA_LOSS if the bytes are not a ModelProto. The totals for `admit` include the bytes themselves.
absl::Status ParseModel(const HostBuffer& bytes, ParsedModel& model,
                        const AdmitBytes& admit = nullptr);

}  // namespace fenc

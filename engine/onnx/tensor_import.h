// Turns ONNX's several ways of storing a tensor into one. Large data is moved, not copied.
#pragma once

#include <filesystem>
#include <memory>

#include <absl/status/statusor.h>
#include <onnx/onnx_pb.h>

#include "engine/graph/literal.h"
#include "engine/onnx/model_files.h"

namespace fenc {

// For a tensor of numbers; ParseModel reads those of strings. External data is looked for in
// `folder`.
absl::StatusOr<Literal> TakeTensor(onnx::TensorProto& proto, const std::filesystem::path& folder,
                                   ModelFiles& files);

template <typename T>
HostBuffer TakeField(google::protobuf::RepeatedField<T>& field) {
  const auto owner = std::make_shared<google::protobuf::RepeatedField<T>>(std::move(field));
  return HostBuffer::Adopt(owner, owner->mutable_data(), int64_t{owner->size()} * sizeof(T));
}

}  // namespace fenc

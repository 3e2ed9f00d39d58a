// A tensor's elements as a JSON array. No integer passes through a float.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "base/host_buffer.h"
#include "base/tensor_type.h"

namespace fenc {

// For these two, `array` is flat, or is nested as the shape is, and kBodyPadding bytes follow it.
absl::Status ReadJsonNumbers(std::string_view array, const TensorType& type, void* elements);
// It gives a Text for each element. `bytes` grows by their sizes.
absl::StatusOr<HostBuffer> ReadJsonStrings(std::string_view array, const TensorType& type,
                                           int64_t& bytes);

// The most that AppendJsonElements adds.
int64_t JsonBytesAtMost(const TensorType& type, const HostBuffer& data);

// `data` is in TensorView's layout. The array is flat. It fails for text that is not UTF-8.
absl::Status AppendJsonElements(const TensorType& type, const HostBuffer& data, std::string& json);

}  // namespace fenc

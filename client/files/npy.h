// Reads and writes NumPy's .npy format.
#pragma once

#include <istream>
#include <string>

#include <absl/status/statusor.h>

#include "base/tensor.h"
#include "client/model.h"

namespace fenc::client {

// Reads versions 1 to 3, in either order and either endianness, as a tensor called `name`.
// `file` must be seekable: its length is checked against the header before the data is allocated.
absl::StatusOr<Tensor> ReadNpy(std::istream& file, std::string name);

// The bytes of a version 1 file.
absl::StatusOr<std::string> EncodeNpy(const Tensor& tensor);
// Those that come before its elements.
absl::StatusOr<std::string> EncodeNpyHeader(DataType datatype, const Shape& shape);

}  // namespace fenc::client

// Reads and writes NumPy's .npy format.

#ifndef FENC_CLIENT_FILES_NPY_H_
#define FENC_CLIENT_FILES_NPY_H_

#include <istream>
#include <string>

#include "absl/status/statusor.h"
#include "client/tensor.h"

namespace fenc::client {

// Reads versions 1 to 3, in either order and either endianness, as a tensor called `name`.
// `file` must be seekable: its length is checked against the header before the data is allocated.
absl::StatusOr<Tensor> ReadNpy(std::istream& file, std::string name);

// The bytes of a version 1 file.
absl::StatusOr<std::string> EncodeNpy(const Tensor& tensor);

}  // namespace fenc::client

#endif  // FENC_CLIENT_FILES_NPY_H_

// The Python dictionary at the front of a .npy file, which describes the array behind it.

#ifndef FENC_CLIENT_FILES_NPY_HEADER_H_
#define FENC_CLIENT_FILES_NPY_HEADER_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/datatype.h"
#include "client/shape.h"

namespace fenc::client {

// NumPy's own limit.
inline constexpr size_t kMaxNpyRank = 64;

struct NpyHeader {
  DataType datatype = DataType::kBool;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// Reads text such as "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }".
absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view text);

// Writes such text for a little-endian, row-major array.
absl::StatusOr<std::string> FormatNpyHeader(DataType datatype, const Shape& shape);

}  // namespace fenc::client

#endif  // FENC_CLIENT_FILES_NPY_HEADER_H_

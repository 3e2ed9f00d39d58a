// The Python dictionary at the front of a .npy file, which describes the array behind it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "base/data_type.h"
#include "client/model.h"

namespace fenc::client {

struct NpyHeader {
  DataType datatype = DataType::kBool;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// Reads text such as "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }".
absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view text);

// Writes such text for a little-endian, row-major array.
absl::StatusOr<std::string> FormatNpyHeader(DataType datatype, const Shape& shape);

}  // namespace fenc::client

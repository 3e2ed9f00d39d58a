// NumPy's element types, matched to the protocol's.
#pragma once

#include <string_view>

#include <absl/status/statusor.h>

#include "base/data_type.h"

namespace fenc::client {

struct NpyDtype {
  DataType datatype;
  std::string_view code;  // As in a file's header, without the byte order: "f4".
  std::string_view name;  // As in Python: "float32".
};

// Fails for BYTES and BF16.
absl::StatusOr<NpyDtype> NpyDtypeOf(DataType datatype);

// For a code with no datatype, says what the array holds and how to save it instead.
absl::StatusOr<NpyDtype> ParseNpyDtype(std::string_view code);

}  // namespace fenc::client

// NumPy's element types, matched to the protocol's.

#ifndef FENC_CLIENT_FILES_NPY_DTYPE_H_
#define FENC_CLIENT_FILES_NPY_DTYPE_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/datatype.h"

namespace fenc::client {

struct NpyDtype {
  DataType datatype;
  absl::string_view code;  // As in a file's header, without the byte order: "f4".
  absl::string_view name;  // As in Python: "float32".
};

// Fails for BYTES and BF16.
absl::StatusOr<NpyDtype> NpyDtypeOf(DataType datatype);

// For a code with no datatype, says what the array holds and how to save it instead.
absl::StatusOr<NpyDtype> ParseNpyDtype(absl::string_view code);

}  // namespace fenc::client

#endif  // FENC_CLIENT_FILES_NPY_DTYPE_H_

// The file formats that tensors can be kept in. A new format is one more entry in this table.

#ifndef FENC_CLIENT_FILES_FILE_FORMAT_H_
#define FENC_CLIENT_FILES_FILE_FORMAT_H_

#include <istream>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/image/image.h"
#include "client/image/options.h"
#include "client/model.h"
#include "client/tensor.h"

namespace fenc::client {

struct FileFormat {
  absl::string_view extension;
  // Whether the format can hold such a tensor.
  absl::Status (*check)(const TensorSpec& spec);
  // Gives a tensor with the name and datatype of `input`, or an error.
  absl::StatusOr<Tensor> (*read)(std::istream& file, const TensorSpec& input,
                                 const ImageOptions& options, Notes& notes);
  absl::StatusOr<std::string> (*encode)(const Tensor& tensor, const Shape& declared,
                                        const ImageOptions& options, Notes& notes);
};

// Chooses by the extension of `path`, in any case.
absl::StatusOr<FileFormat> FileFormatOf(absl::string_view path);

}  // namespace fenc::client

#endif  // FENC_CLIENT_FILES_FILE_FORMAT_H_

// The file formats that tensors can be kept in. A new format is one more entry in this table.
#pragma once

#include <istream>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "base/tensor.h"
#include "client/image/options.h"
#include "client/model.h"
#include "engine/codecs/image.h"

namespace fenc::client {

struct FileFormat {
  std::string_view extension;
  // Whether the format can hold such a tensor.
  absl::Status (*check)(const TensorSpec& spec);
  // Gives a tensor with the name and datatype of `input`, or an error.
  absl::StatusOr<Tensor> (*read)(std::istream& file, const TensorSpec& input,
                                 const ImageOptions& options, Notes& notes);
  absl::StatusOr<std::string> (*encode)(const Tensor& tensor, const Shape& declared,
                                        const ImageOptions& options, Notes& notes);
};

// Chooses by the extension of `path`, in any case.
absl::StatusOr<FileFormat> FileFormatOf(std::string_view path);

}  // namespace fenc::client

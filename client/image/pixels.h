// Moves samples between an image and a tensor's data, converting them on the way.
#pragma once

#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "base/data_type.h"
#include "base/tensor.h"
#include "client/image/image_shape.h"
#include "engine/codecs/image.h"

namespace fenc::client {

// UINT8, UINT16, FP32 or FP64. The functions below take no other.
bool IsPixelType(DataType type);

// An integer type's greatest value; for a float type, what the options say.
std::optional<double> WhiteOf(DataType type, const ImageOptions& options);

// `shape` has the image's upright size, and any channels. The image's white becomes `white`.
std::string ToTensorData(const Image& image, const ImageShape& shape, DataType type, double white,
                         Notes& notes);

// Rounds to `bits` and clips. Fails on NaN.
absl::StatusOr<Image> ToImage(const Tensor& tensor, const ImageShape& shape, int bits, double white,
                              Notes& notes);

}  // namespace fenc::client

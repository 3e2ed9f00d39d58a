// Finds the rows, columns and channels in a tensor's shape.
#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "client/image/options.h"
#include "client/model.h"
#include "engine/codecs/image.h"

namespace fenc::client {

// One image of a tensor. As in a declared shape, -1 is a size that each request chooses.
struct ImageShape {
  ImageLayout layout;
  int64_t height;
  int64_t width;
  int64_t channels;

  // Where a sample lies in the tensor, in elements.
  int64_t Offset(int64_t y, int64_t x, int64_t channel) const {
    return layout == ImageLayout::kChannelsLast ? (y * width + x) * channels + channel
                                                : (channel * height + y) * width + x;
  }
};

// Here and below, the rank is 3, or 4 with a batch first.
ImageShape ToImageShape(const Shape& shape, ImageLayout layout);
Shape ToTensorShape(const ImageShape& image, size_t rank);

// Whether the dimension is free or from 1 to 4.
bool CouldBeChannels(int64_t dimension);

// `shape` is the tensor's, and `declared` the model's for it; for an input they are the same. Fails
// if neither they, nor the model's operators, nor the user settle the layout.
absl::StatusOr<ImageLayout> ChooseLayout(const Shape& shape, const Shape& declared,
                                         const ImageOptions& options, Notes& notes);

}  // namespace fenc::client

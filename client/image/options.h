// What a tensor's datatype and shape leave unsaid about its images.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/codecs/image.h"

namespace fenc::client {

enum class ImageLayout { kChannelsLast, kChannelsFirst };

struct ImageOptions {
  std::optional<ImageLayout> layout;        // The user's, for a shape that does not show it.
  std::optional<ImageLayout> model_layout;  // As the model's operators treat the tensor.
  std::optional<double> white;              // In a float tensor. Black is 0.
  std::optional<PaletteUse> palette;
  // For an output: how many channels each image that was sent has.
  std::vector<int64_t> channels_sent;
};

}  // namespace fenc::client

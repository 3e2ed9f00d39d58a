// What a model's metadata leaves unsaid about its images.

#ifndef FENC_CLIENT_IMAGE_OPTIONS_H_
#define FENC_CLIENT_IMAGE_OPTIONS_H_

#include <optional>

namespace fenc::client {

enum class ImageLayout { kChannelsLast, kChannelsFirst };

struct ImageOptions {
  std::optional<ImageLayout> layout;  // For a shape that does not show it.
  double white = 1;                   // In a float tensor. Black is 0.
};

}  // namespace fenc::client

#endif  // FENC_CLIENT_IMAGE_OPTIONS_H_

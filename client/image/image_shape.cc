#include "client/image/image_shape.h"

#include <algorithm>
#include <optional>

#include <absl/strings/str_format.h>

#include "base/status.h"

namespace fenc::client {
namespace {

bool Allows(const Shape& shape, std::optional<ImageLayout> layout) {
  return layout && CouldBeChannels(ToImageShape(shape, *layout).channels);
}

// Only one end can be the channels; or one is 1 to 4 and the other is free, as in [1, 3, -1, -1].
std::optional<ImageLayout> LayoutShownBy(const Shape& shape) {
  const auto evidence = [&](ImageLayout layout) {
    const int64_t channels = ToImageShape(shape, layout).channels;
    return CouldBeChannels(channels) ? (channels > 0 ? 2 : 1) : 0;
  };
  const int first = evidence(ImageLayout::kChannelsFirst);
  const int last = evidence(ImageLayout::kChannelsLast);
  if (first == last) return std::nullopt;
  return first > last ? ImageLayout::kChannelsFirst : ImageLayout::kChannelsLast;
}

const char* NameOf(ImageLayout layout) {
  return layout == ImageLayout::kChannelsLast ? "nhwc" : "nchw";
}

}  // namespace

ImageShape ToImageShape(const Shape& shape, ImageLayout layout) {
  const int64_t* image = &shape[shape.size() - 3];
  if (layout == ImageLayout::kChannelsLast) return {layout, image[0], image[1], image[2]};
  return {layout, image[1], image[2], image[0]};
}

Shape ToTensorShape(const ImageShape& image, size_t rank) {
  const Shape batch = image.layout == ImageLayout::kChannelsLast
                          ? Shape{1, image.height, image.width, image.channels}
                          : Shape{1, image.channels, image.height, image.width};
  return rank == batch.size() ? batch : Shape(batch.begin() + 1, batch.end());
}

bool CouldBeChannels(int64_t dimension) {
  return dimension == -1 || (dimension >= 1 && dimension <= 4);
}

absl::StatusOr<ImageLayout> ChooseLayout(const Shape& shape, const Shape& declared,
                                         const ImageOptions& options, Notes& notes) {
  const std::optional<ImageLayout> model = options.model_layout;
  const auto shown = declared.size() == shape.size() ? LayoutShownBy(declared) : std::nullopt;
  // One flag serves all the images, so it is for those whose declared shape is in doubt.
  if (Allows(shape, shown) && (!Allows(shape, model) || model == shown)) return *shown;
  if (Allows(shape, options.layout)) {
    // The flag may have been meant for the input alone, and the model may have moved the channels.
    const int64_t channels = ToImageShape(shape, *options.layout).channels;
    if (!model && !LayoutShownBy(shape) && !options.channels_sent.empty() &&
        std::ranges::count(options.channels_sent, channels) == 0) {
      return Invalid("either end of the shape ", FormatShape(shape),
                     " could be the channels, and --layout ", NameOf(*options.layout), " gives it ",
                     channels, " where the input has ", options.channels_sent[0],
                     "; save it as .npy");
    }
    if (model && model != options.layout) {
      notes.push_back(absl::StrFormat("followed --layout %s, though the model treats it as %s",
                                      NameOf(*options.layout), NameOf(*model)));
    }
    return *options.layout;
  }
  if (Allows(shape, model)) return *model;
  if (model) {
    return Invalid("the model treats the shape ", FormatShape(shape), " as ", NameOf(*model),
                   ", but an image has 1 to 4 channels; use a .npy file");
  }
  if (const std::optional<ImageLayout> only = LayoutShownBy(shape)) return *only;
  return Invalid("the model does not show whether the shape ", FormatShape(shape),
                 " has its channels last or first; pass --layout nhwc or --layout nchw");
}

}  // namespace fenc::client

#include "client/image/image_shape.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace fenc::client {
namespace {

constexpr int64_t kChannelsByLikelihood[] = {3, 1, 4, 2, -1};

const int64_t* FindChannels(int64_t dimension) {
  return std::ranges::find(kChannelsByLikelihood, dimension);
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
  return FindChannels(dimension) != std::end(kChannelsByLikelihood);
}

std::optional<ImageLayout> LayoutShownBy(const Shape& shape) {
  const int64_t* first = FindChannels(ToImageShape(shape, ImageLayout::kChannelsFirst).channels);
  const int64_t* last = FindChannels(ToImageShape(shape, ImageLayout::kChannelsLast).channels);
  if (first == last) return std::nullopt;
  return first < last ? ImageLayout::kChannelsFirst : ImageLayout::kChannelsLast;
}

ImageLayout ChooseLayout(const Shape& shape, const ImageOptions& options, Notes& notes) {
  if (const std::optional<ImageLayout> shown = LayoutShownBy(shape)) return *shown;
  if (options.layout) return *options.layout;
  notes.push_back(absl::StrCat("took the shape ", FormatShape(shape),
                               " as channels last; if they come first, pass --layout nchw"));
  return ImageLayout::kChannelsLast;
}

}  // namespace fenc::client

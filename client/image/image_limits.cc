#include "client/image/image_limits.h"

#include "base/quote.h"
#include "base/status.h"
#include "client/image/image_shape.h"
#include "client/image/pixels.h"

namespace fenc::client {
namespace {

constexpr int64_t kMaxSide = 1'000'000;      // libpng's default, so other programs' too.
constexpr int64_t kMaxPixels = 250'000'000;  // Phones reach 200 million.

}  // namespace

absl::Status CheckHoldsOneImage(const TensorSpec& tensor) {
  const auto refuse = [&](std::string_view rule) {
    return Invalid(Quote(tensor.name), " is ", NameOf(tensor.datatype), " ",
                   FormatShape(tensor.shape), ", but an image ", rule, "; use a .npy file");
  };
  const Shape& shape = tensor.shape;
  if (shape.size() != 3 && shape.size() != 4) return refuse("has 3 or 4 dimensions");
  if (!IsPixelType(tensor.datatype)) return refuse("is UINT8, UINT16, FP32 or FP64");
  if (shape.size() == 4 && shape[0] != 1 && shape[0] != -1) return refuse("is a batch of 1");
  if (!CouldBeChannels(shape[shape.size() - 3]) && !CouldBeChannels(shape.back())) {
    return refuse("has 1 to 4 channels");
  }
  return absl::OkStatus();
}

absl::Status CheckImageSize(int64_t width, int64_t height) {
  if (width < 1 || height < 1)
    return Invalid("an image of ", width, " x ", height, " pixels is empty");
  if (width > kMaxSide || height > kMaxSide || width * height > kMaxPixels) {
    return Invalid("an image of ", width, " x ", height, " pixels is too large; the limits are ",
                   kMaxSide, " a side and ", kMaxPixels, " in all");
  }
  return absl::OkStatus();
}

}  // namespace fenc::client

// What the operators on images share: they work in either layout.
#pragma once

#include <memory>
#include <span>

#include "server/ops/operation.h"

namespace fenc {

// An image tensor's sizes, whatever its layout.
struct ImageShape {
  int64_t images;
  int64_t channels;
  Shape spatial;
};

template <typename Derived>
class ImageOperation : public Operation {
 public:
  OperationPtr ToChannelsLast() const override {
    auto copy = std::make_shared<Derived>(static_cast<const Derived&>(*this));
    copy->channels_last_ = true;
    return copy;
  }

 protected:
  bool channels_last() const { return channels_last_; }

  // The rank must be at least 2.
  ImageShape Split(const Shape& shape) const {
    if (channels_last_) return {shape.front(), shape.back(), {shape.begin() + 1, shape.end() - 1}};
    return {shape[0], shape[1], {shape.begin() + 2, shape.end()}};
  }

  Shape Join(const ImageShape& image) const {
    Shape shape = image.spatial;
    shape.insert(channels_last_ ? shape.end() : shape.begin(), image.channels);
    shape.insert(shape.begin(), image.images);
    return shape;
  }

 private:
  friend Derived;
  ImageOperation() = default;

  bool channels_last_ = false;
};

}  // namespace fenc

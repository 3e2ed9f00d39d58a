// Divides 31-bit numbers by a fixed divisor with a multiplication and a shift, which is faster.
#pragma once

#include <bit>
#include <cstdint>

#include "base/host_device.h"

namespace fenc {

class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value)
      : value_(static_cast<uint32_t>(value)),
        shift_(std::bit_width(value_ - 1)),
        factor_(static_cast<uint32_t>((((uint64_t{1} << shift_) - value_) << 32) / value_ + 1)) {}

  FENC_HOST_DEVICE int32_t value() const { return static_cast<int32_t>(value_); }

  FENC_HOST_DEVICE int32_t Quotient(uint32_t number) const {
    const auto high = static_cast<uint32_t>(uint64_t{number} * factor_ >> 32);
    return static_cast<int32_t>((high + number) >> shift_);
  }
  FENC_HOST_DEVICE int32_t Remainder(int32_t number) const {
    return number - Quotient(number) * value();
  }

 private:
  uint32_t value_ = 1;
  uint32_t shift_ = 0;
  uint32_t factor_ = 1;
};

}  // namespace fenc

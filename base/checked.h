// Size arithmetic that notices overflow.
#pragma once

#include <cstdint>
#include <optional>

#include "base/host_device.h"

namespace fenc {

// An int64 that remembers whether any operation behind it overflowed.
class Checked {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): formulas mix plain and checked operands.
  Checked(int64_t value) : value_(value) {}

  std::optional<int64_t> value() const {
    return overflowed_ ? std::nullopt : std::optional<int64_t>(value_);
  }

  friend Checked operator+(Checked a, Checked b) {
    a.overflowed_ |= __builtin_add_overflow(a.value_, b.value_, &a.value_) || b.overflowed_;
    return a;
  }

  friend Checked operator*(Checked a, Checked b) {
    a.overflowed_ |= __builtin_mul_overflow(a.value_, b.value_, &a.value_) || b.overflowed_;
    return a;
  }

 private:
  int64_t value_;
  bool overflowed_ = false;
};

// For a >= 0 and b > 0. It cannot overflow.
FENC_HOST_DEVICE constexpr int64_t CeilDiv(int64_t a, int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

FENC_HOST_DEVICE constexpr int64_t RoundUp(int64_t a, int64_t multiple) {
  return CeilDiv(a, multiple) * multiple;
}

}  // namespace fenc

#include "kernels/core/half.h"

#include <cmath>
#include <limits>

#include <gtest/gtest.h>

namespace fenc {
namespace {

// The standard's definition, in plain arithmetic.
double ValueOf(int bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  return exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
}

TEST(Half, EveryFiniteValueWidensExactlyAndNarrowsBack) {
  for (int bits = 0; bits < 0x7c00; ++bits) {
    ASSERT_EQ(static_cast<float>(BitCast<Half>(static_cast<uint16_t>(bits))), ValueOf(bits));
    ASSERT_EQ(Half(static_cast<float>(ValueOf(bits))).bits, bits);
    ASSERT_EQ(Half(static_cast<float>(-ValueOf(bits))).bits, bits | 0x8000);
  }
}

TEST(Half, RoundsToNearestAndTiesToEven) {
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const auto middle = static_cast<float>((ValueOf(bits) + ValueOf(bits + 1)) / 2);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(Half(std::nextafter(middle, 1e9F)).bits, bits + 1);
  }
}

TEST(Half, KeepsInfinityAndNan) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(static_cast<float>(Half(-kInfinity)), -kInfinity);
  EXPECT_EQ(static_cast<float>(Half(1e30F)), kInfinity);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(std::nanf("")))));
}

}  // namespace
}  // namespace fenc

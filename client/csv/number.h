// Reads the number in a cell exactly, or says why it will not. Errors follow the cell's text.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "client/csv/options.h"

namespace fenc::client {

// Empty, or a usual word for a missing number, such as NA.
bool IsMissing(std::string_view cell);

// Digits with at most a sign before them.
bool IsWholeNumber(std::string_view cell);

// Whether the number in `cell` has no fraction, judged on all its digits. It must be finite.
bool HasNoFraction(std::string_view cell);

// Whether the whole number in `cell` is exactly `value`, which is whole too and within a rounding
// of it. With an exponent, as in 1.2345679e+08, only the digits that are written must agree,
// or be the fewest that read back as `value`. For float and double.
template <typename T>
bool HasDigitsOf(std::string_view cell, T value);

// The mark that `cell` proves its file to use: "1,5" proves the comma, "1,500" proves nothing.
DecimalMark MarkShownBy(std::string_view cell);

// For float, double, int64_t and uint64_t. A missing float is NaN. An integer may be spelt as a
// float, as in "12.0", only where no digit can have been lost.
template <typename T>
absl::StatusOr<T> ParseNumber(std::string_view cell, DecimalMark mark);

}  // namespace fenc::client

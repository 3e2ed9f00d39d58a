#include "client/csv/number.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include "base/status.h"

namespace fenc::client {
namespace {

bool IsDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

std::string_view Unsigned(std::string_view cell) {
  cell = absl::StripAsciiWhitespace(cell);
  if (!absl::ConsumePrefix(&cell, "-")) absl::ConsumePrefix(&cell, "+");
  return cell;
}

// Whether the mark in such as "12.345" could also be a thousands separator.
bool CouldBeGrouped(std::string_view cell) {
  cell = Unsigned(cell);
  const size_t mark = cell.find_first_of(".,");
  return mark <= 3 && cell.size() == mark + 4 && cell[0] != '0' && IsDigits(cell.substr(0, mark)) &&
         IsDigits(cell.substr(mark + 1));
}

// Judged on the digits, since a double rounds 4503599627370497.5 to a whole number.
bool HasFraction(std::string_view number) {
  number = Unsigned(number);
  const std::string_view digits = number.substr(0, number.find_first_of("eE"));
  const size_t last = digits.find_last_of("123456789");
  if (last == std::string_view::npos) return false;
  int exponent = 0;
  if (digits != number && !absl::SimpleAtoi(number.substr(digits.size() + 1), &exponent)) {
    return true;
  }
  const size_t mark = std::min(digits.find_first_of(".,"), digits.size());
  const int64_t places = static_cast<int64_t>(last) - static_cast<int64_t>(mark) + (last < mark);
  return places > exponent;
}

// The digits alone, from the first that is not zero.
std::string SignificantDigits(std::string_view number) {
  std::string digits;
  for (const char c : number) {
    if (absl::ascii_isdigit(c) && (c != '0' || !digits.empty())) digits += c;
  }
  return digits;
}

template <typename T>
std::errc FromChars(std::string_view text, T& value) {
  if (!absl::StartsWith(text, "+-")) absl::ConsumePrefix(&text, "+");
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

template <typename T>
absl::StatusOr<T> ParseFloat(std::string_view cell, DecimalMark mark) {
  if (IsMissing(cell)) return std::numeric_limits<T>::quiet_NaN();
  if (mark == DecimalMark::kUnknown && CouldBeGrouped(cell)) {
    return Invalid("could hold decimals or thousands; pass --decimal point or --decimal comma");
  }
  std::string text(cell);
  std::ranges::replace(text, ',', '.');
  T value = 0;
  const std::errc error = FromChars(text, value);
  if (error == std::errc::invalid_argument) {
    return Invalid("is not a number; write it with no units or thousands separators");
  }
  if (mark == DecimalMark::kPoint && absl::StrContains(cell, ',')) {
    return Invalid("has a comma; remove thousands separators, or pass --decimal comma");
  }
  if (mark == DecimalMark::kComma && absl::StrContains(cell, '.')) {
    return Invalid("has a point; remove thousands separators, or pass --decimal point");
  }
  if (error == std::errc()) return value;
  // A number too small for the type rounds, as it did in training.
  if (double wide = 0; FromChars(text, wide) == std::errc() && std::abs(wide) < 1) {
    return static_cast<T>(wide);
  }
  return Invalid("is out of range");
}

template <typename T>
absl::StatusOr<T> ParseInteger(std::string_view cell, DecimalMark mark) {
  if (T value = 0; FromChars(cell, value) == std::errc()) return value;
  if (IsWholeNumber(cell)) return Invalid("is out of range");
  if (IsMissing(cell))
    return Invalid("is missing, and no integer stands for that here; fill it in");
  if (CouldBeGrouped(cell)) return Invalid("is not a plain integer; write it with digits alone");

  FENC_ASSIGN_OR_RETURN(const double real, ParseFloat<double>(cell, mark));
  if (!std::isfinite(real) || HasFraction(cell)) return Invalid("is not an integer");
  const auto digits = std::ranges::count_if(cell.substr(0, cell.find_first_of("eE")),
                                            [](char c) { return c >= '0' && c <= '9'; });
  if (std::abs(real) >= std::min(0x1p53, std::pow(10.0, static_cast<double>(digits)))) {
    return Invalid("was saved as a float and may have lost digits; export it as an integer");
  }
  if (std::is_unsigned_v<T> && real < 0) return Invalid("is out of range");
  return static_cast<T>(real);
}

}  // namespace

bool IsMissing(std::string_view cell) {
  static constexpr std::string_view kWords[] = {"", "nan", "na", "n/a", "#n/a", "null", "none"};
  cell = absl::StripAsciiWhitespace(cell);
  return std::ranges::any_of(kWords, [&](auto word) { return absl::EqualsIgnoreCase(cell, word); });
}

bool IsWholeNumber(std::string_view cell) { return IsDigits(Unsigned(cell)); }

bool HasNoFraction(std::string_view cell) { return !HasFraction(cell); }

template <typename T>
bool HasDigitsOf(std::string_view cell, T value) {
  cell = Unsigned(cell);
  const size_t exponent = cell.find_first_of("eE");
  if (exponent == std::string_view::npos) {
    return SignificantDigits(cell.substr(0, cell.find_first_of(".,"))) ==
           SignificantDigits(absl::StrFormat("%.0f", value));
  }
  const std::string digits = SignificantDigits(cell.substr(0, exponent));
  if (digits.empty()) return value == 0;
  const auto agrees_with = [&](std::string_view number) {
    return digits == SignificantDigits(number.substr(0, number.find('e')));
  };
  if (agrees_with(absl::StrFormat("%.*e", static_cast<int>(digits.size() - 1), value))) return true;
  // Floats lie closer below a power of two than above it, so there the fewest digits that read back
  // need not be the nearest.
  char text[32];
  const char* end = std::to_chars(text, std::end(text), value, std::chars_format::scientific).ptr;
  return agrees_with(std::string_view(text, end - text));
}

template bool HasDigitsOf(std::string_view, float);
template bool HasDigitsOf(std::string_view, double);

DecimalMark MarkShownBy(std::string_view cell) {
  const size_t at = cell.find_first_of(".,");
  if (at == std::string_view::npos || CouldBeGrouped(cell)) return DecimalMark::kUnknown;
  const DecimalMark mark = cell[at] == '.' ? DecimalMark::kPoint : DecimalMark::kComma;
  // A mark with no digit after it may be an ordinal's, as in "1.".
  const bool shown = IsDigits(cell.substr(at + 1, 1)) && ParseNumber<double>(cell, mark).ok();
  return shown ? mark : DecimalMark::kUnknown;
}

template <typename T>
absl::StatusOr<T> ParseNumber(std::string_view cell, DecimalMark mark) {
  cell = absl::StripAsciiWhitespace(cell);
  if constexpr (std::is_floating_point_v<T>) {
    return ParseFloat<T>(cell, mark);
  } else {
    return ParseInteger<T>(cell, mark);
  }
}

template absl::StatusOr<float> ParseNumber(std::string_view, DecimalMark);
template absl::StatusOr<double> ParseNumber(std::string_view, DecimalMark);
template absl::StatusOr<int64_t> ParseNumber(std::string_view, DecimalMark);
template absl::StatusOr<uint64_t> ParseNumber(std::string_view, DecimalMark);

}  // namespace fenc::client

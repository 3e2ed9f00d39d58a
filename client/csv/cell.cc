#include "client/csv/cell.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <type_traits>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/csv/number.h"
#include "frames/column.h"

namespace fenc::client {
namespace {

absl::Status ParseBool(std::string_view cell, DecimalMark mark, std::string& element) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(cell));
  const bool is_word = word == "true" || word == "false";
  const int64_t value = is_word ? word == "true" : ParseNumber<int64_t>(cell, mark).value_or(-1);
  if (value != 0 && value != 1) return Invalid("is not true, false, 1 or 0");
  element.assign(1, static_cast<char>(value));
  return absl::OkStatus();
}

}  // namespace

bool FitsInCell(DataType type) { return type != DataType::kFp16 && type != DataType::kBf16; }

absl::Status ParseCell(std::string_view cell, DataType type, DecimalMark mark,
                       std::string& element) {
  if (type == DataType::kBool) return ParseBool(cell, mark, element);
  if (type == DataType::kBytes) {
    // In another encoding it would be taken for an unknown key, with no sign of trouble.
    if (!IsUtf8(cell)) return Invalid("is not UTF-8; save the file as UTF-8");
    element.assign(cell.data(), cell.size());
    return absl::OkStatus();
  }
  return frames::WithNumberType</*ForFp16=*/uint16_t>(
      type, [&]<typename T>(T value) -> absl::Status {
        using Integer = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
        using Wide = std::conditional_t<std::is_integral_v<T>, Integer, T>;
        FENC_ASSIGN_OR_RETURN(const Wide wide, ParseNumber<Wide>(cell, mark));
        if constexpr (std::is_integral_v<T>) {
          if (!std::in_range<T>(wide)) return Invalid("is out of range");
        }
        value = static_cast<T>(wide);
        element.assign(reinterpret_cast<const char*>(&value), sizeof(value));
        return absl::OkStatus();
      });
}

std::string FormatElement(std::string_view element, DataType type) {
  if (type == DataType::kBytes) return std::string(element);
  if (type == DataType::kBool) return element[0] != 0 ? "true" : "false";
  return frames::WithNumberType</*ForFp16=*/uint16_t>(type, [&](auto value) -> std::string {
    element.copy(reinterpret_cast<char*>(&value), sizeof(value));
    if (std::isnan(value)) return "NaN";
    char text[32];
    return {text, std::to_chars(text, std::end(text), value).ptr};
  });
}

std::string GuardText(std::string_view text) {
  const size_t first = text.find_first_not_of("' ");
  const bool formula = first < text.size() && absl::StrContains("=+-@\t\r\n", text[first]);
  return absl::StrCat(formula ? "'" : "", text);
}

}  // namespace fenc::client

// What a CSV file cannot always show by itself, so that the user may have to say it.
#pragma once

#include <cstdint>

namespace fenc::client {

enum class DecimalMark : uint8_t { kUnknown, kPoint, kComma };

// What a row of empty cells is. pandas writes one for missing values, and a spreadsheet for a gap.
enum class BlankRows : uint8_t { kUnknown, kKeep, kSkip };

struct CsvOptions {
  DecimalMark decimal = DecimalMark::kUnknown;  // Unknown lets the file's first rows decide.
  BlankRows blank_rows = BlankRows::kUnknown;   // Unknown refuses one that has rows below it.
  bool trim_spaces = false;                     // Those around unquoted text are padding.
};

}  // namespace fenc::client

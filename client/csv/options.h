// What a CSV file cannot always show by itself, so that the user may have to say it.

#ifndef FENC_CLIENT_CSV_OPTIONS_H_
#define FENC_CLIENT_CSV_OPTIONS_H_

#include <cstdint>

namespace fenc::client {

enum class DecimalMark : uint8_t { kUnknown, kPoint, kComma };

struct CsvOptions {
  DecimalMark decimal = DecimalMark::kUnknown;  // Unknown lets the file's first rows decide.
  bool keep_blank_rows = false;                 // They are rows of missing values.
  bool trim_spaces = false;                     // Those around unquoted text are padding.
};

}  // namespace fenc::client

#endif  // FENC_CLIENT_CSV_OPTIONS_H_

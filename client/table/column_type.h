// Chooses a column's type from all of its cells, so that no key or value changes on the way.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "base/data_type.h"
#include "client/csv/row_reader.h"

namespace fenc::client {

class ColumnSurvey {
 public:
  void Add(const RowReader& reader, size_t column);

  // The file's own type, if it has one that a table can hold; or else INT64, FP64 or BYTES. Where
  // the cells leave doubt, the error says to pass `flag`.
  absl::StatusOr<DataType> Type(std::string_view flag) const;

  // The same for a column of CSV that may get nulls. Where there is doubt, it stays text.
  DataType NullableType() const;

  // The first cell that would change if it were read as the number it resembles, or nothing.
  const std::string& first_code() const { return first_[kCode]; }

 private:
  enum Kind : uint8_t {
    kMissing,
    kInteger,
    kLongInteger,  // Exact in INT64, but not in FP64.
    kReal,
    kCode,       // 007, +44, or more digits than INT64 holds.
    kFormatted,  // 1,234 or 5%, or a float so large that it is likely a damaged ID.
    kText,
    kKinds,
  };

  static Kind KindOf(std::string_view cell, DecimalMark mark);

  std::optional<DataType> stored_;
  std::array<int64_t, kKinds> counts_ = {};
  std::array<std::string, kKinds> first_;  // Where each kind was first seen.
};

}  // namespace fenc::client

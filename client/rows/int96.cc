#include "client/rows/int96.h"

#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "base/quote.h"
#include "base/status.h"

namespace fenc::client {
namespace {

// Calls visit(nanoseconds since 1970) for each value that is not null.
template <typename Visit>
void ForEachTime(parquet::ParquetFileReader& file, int leaf, Visit visit) {
  constexpr int64_t kAtOnce = 4096;
  std::vector<parquet::Int96> values(kAtOnce);
  std::vector<int16_t> definitions(kAtOnce);
  std::vector<int16_t> repetitions(kAtOnce);
  for (int group = 0; group < file.metadata()->num_row_groups(); ++group) {
    const auto column =
        std::static_pointer_cast<parquet::Int96Reader>(file.RowGroup(group)->Column(leaf));
    int64_t count = 0;
    while (column->ReadBatch(kAtOnce, definitions.data(), repetitions.data(), values.data(),
                             &count) > 0) {
      for (const parquet::Int96& time : std::span(values).first(count)) {
        int64_t in_day = 0;
        std::memcpy(&in_day, &time, sizeof(in_day));
        const __int128 days = time.value[2] - parquet::kJulianToUnixEpochDays;
        visit(days * parquet::kNanosecondsPerDay + in_day);
      }
    }
  }
}

}  // namespace

absl::StatusOr<arrow::TimeUnit::type> UnitOfInt96(parquet::ParquetFileReader& file,
                                                  std::span<const int> leaves) {
  std::optional<std::string> too_fine;
  std::optional<std::string> too_far;
  for (const int leaf : leaves) {
    const parquet::ColumnDescriptor& column = *file.metadata()->schema()->Column(leaf);
    if (column.physical_type() != parquet::Type::INT96) continue;
    ForEachTime(file, leaf, [&](__int128 nanoseconds) {
      if (!too_fine && nanoseconds % 1000 != 0) too_fine = column.path()->ToDotString();
      if (!too_far && nanoseconds != static_cast<int64_t>(nanoseconds))
        too_far = column.path()->ToDotString();
    });
  }
  if (too_fine && too_far) {
    return Invalid("no one unit holds its INT96 timestamps: column ", Quote(*too_fine),
                   " has nanoseconds, and column ", Quote(*too_far),
                   " has years outside 1678 to 2261; round them, or leave them out of --keep");
  }
  return too_fine ? arrow::TimeUnit::NANO : arrow::TimeUnit::MICRO;
}

}  // namespace fenc::client

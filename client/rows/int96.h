// Parquet's old INT96 timestamps, which Spark, Hive and Impala write. One is a day and the
// nanoseconds within it, so no 64-bit unit holds them all: nanoseconds end in the year 2262, and
// microseconds drop three digits.
#pragma once

#include <span>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

namespace parquet {
class ParquetFileReader;
}

namespace fenc::client {

// The unit that keeps every INT96 value among these leaf columns: microseconds, which is Spark's
// own, unless some value is finer. It reads those columns through, and throws as Parquet does.
absl::StatusOr<arrow::TimeUnit::type> UnitOfInt96(parquet::ParquetFileReader& file,
                                                  std::span<const int> leaves);

}  // namespace fenc::client

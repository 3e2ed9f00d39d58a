// Runs a model over the rows of CSV and Parquet files, a batch at a time, in constant memory.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/csv/options.h"
#include "client/rows/arrow_batch.h"
#include "frames/row_model.h"

namespace fenc::client {

struct RowOptions {
  std::vector<std::string> columns;  // Empty matches the inputs by name.
  int64_t batch_rows = 0;            // Zero chooses.
  CsvOptions csv;
  bool rounds = false;  // See frames::ReadRules.
};

struct RowStream {
  std::vector<std::string> paths;
  RowOptions options;
  std::vector<std::string> outputs;  // Those to ask for. Empty is all.
  std::vector<std::string> keep;     // Columns of the files, which go before the outputs.
  std::vector<DataType> kept_types;  // For CSV files. Empty keeps them as text.
  int threads = 1;                   // How many batches are worked on at once.
  int64_t parquet_cells = 1 << 18;   // In a batch.
};

struct RowBatch {
  std::vector<int64_t> lines;  // Where each row is in a CSV file. Empty for Parquet.
  int64_t first_row = 0;       // In its file.
  ArrowBatch columns;
};

// A batch is taken in two parts. The function itself runs on any thread, beside others. What it
// returns runs alone, in the order of the rows.
using InOrder = std::function<absl::Status()>;
using TakeBatch = std::function<absl::StatusOr<InOrder>(const RowBatch&)>;

// Every batch has the same columns. Files with no rows give one empty batch. Of several errors, it
// gives the one that is earliest in the files.
absl::Status StreamRows(const frames::RowModel& model, const RowStream& stream,
                        const TakeBatch& take);

}  // namespace fenc::client

// Runs a model over the rows of a CSV file, a batch at a time, in constant memory.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "client/cli/pinned_model.h"
#include "client/csv/columns.h"
#include "client/csv/options.h"

namespace fenc::client {

struct RowOptions {
  std::vector<std::string> columns;  // Empty matches the inputs by name.
  int64_t batch_rows = 0;            // Zero chooses.
  CsvOptions csv;
};

struct RowStream {
  std::string path;
  RowOptions options;
  std::vector<TensorSpec> outputs;  // Those to ask for.
};

struct RowBatch {
  std::vector<int64_t> lines;  // Where each row is in the file.
  std::vector<OutputColumn> columns;
};

// Every batch has the same columns. A file with no rows gives one empty batch.
absl::Status StreamRows(PinnedModel& model, const RowStream& stream,
                        const std::function<absl::Status(const RowBatch&)>& consume);

}  // namespace fenc::client

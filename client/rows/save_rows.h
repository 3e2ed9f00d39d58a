// Runs a model over files of rows, and saves what it gives as one CSV or Parquet file.
#pragma once

#include <string>

#include <absl/status/status.h>

#include "client/rows/row_stream.h"

namespace fenc::client {

// The file appears whole or not at all.
absl::Status SaveRows(const frames::RowModel& model, const RowStream& stream,
                      const std::string& path);

}  // namespace fenc::client

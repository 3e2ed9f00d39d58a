// Opens a CSV or Parquet file, to read it a row at a time.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "client/csv/header.h"
#include "client/csv/row_reader.h"

namespace fenc::client {

absl::StatusOr<std::unique_ptr<RowReader>> OpenRows(const std::string& path,
                                                    const WantedColumns& wanted,
                                                    const CsvOptions& csv);

}  // namespace fenc::client

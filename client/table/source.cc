#include "client/table/source.h"

#include <cstdint>

#include "base/status.h"
#include "client/cli/progress.h"
#include "client/rows/open_rows.h"

namespace fenc::client {
absl::StatusOr<std::unique_ptr<RowReader>> ScanRows(
    const TableSource& source, const char* activity,
    const std::function<absl::Status(const RowReader&)>& visit) {
  constexpr int64_t kRowsPerUpdate = 4096;
  WantedColumns wanted{.names = {source.key},
                       .advice = "give --key and --value names from the header"};
  if (!source.value.empty()) wanted.names.push_back(source.value);
  FENC_ASSIGN_OR_RETURN(auto reader, OpenRows(source.path, wanted, source.csv));
  for (Progress progress(activity);;) {
    FENC_ASSIGN_OR_RETURN(const bool more, reader->Next());
    if (!more) return reader;
    FENC_RETURN_IF_ERROR(visit(*reader));
    if (reader->rows_read() % kRowsPerUpdate == 0) progress.Update(*reader);
  }
}

}  // namespace fenc::client

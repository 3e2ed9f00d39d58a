#include "client/rows/save_rows.h"

#include <filesystem>
#include <system_error>
#include <utility>

#include "base/staged_file.h"
#include "base/status.h"
#include "client/csv/writer.h"
#include "client/rows/parquet.h"

namespace fenc::client {
namespace {

absl::Status SaveParquet(const frames::RowModel& model, const RowStream& stream,
                         const std::string& path) {
  FENC_ASSIGN_OR_RETURN(const auto writer, ParquetWriter::Create(path));
  FENC_RETURN_IF_ERROR(StreamRows(model, stream, [&](const RowBatch& batch) -> InOrder {
    return [&, columns = batch.columns] { return writer->Append(columns); };
  }));
  return writer->Commit();
}

absl::Status SaveCsv(const frames::RowModel& model, const RowStream& stream,
                     const std::string& path) {
  FENC_ASSIGN_OR_RETURN(StagedFile file, StagedFile::Create(path));
  const char separator = SeparatorFor(path);
  bool has_header = false;
  const auto spell = [&](const RowBatch& batch) -> absl::StatusOr<InOrder> {
    FENC_ASSIGN_OR_RETURN(Cells cells, Cells::Of(batch.columns));
    for (size_t i = 0; i < stream.keep.size(); ++i) cells.columns[i].is_kept = true;
    return [&, names = NamesOf(batch.columns),
            text = FormatRows(cells.columns, RowsOf(batch.columns), separator)] {
      if (!std::exchange(has_header, true))
        FENC_RETURN_IF_ERROR(file.Append(FormatHeader(names, separator)));
      return file.Append(text);
    };
  };
  FENC_RETURN_IF_ERROR(StreamRows(model, stream, spell));
  return file.Commit();
}

}  // namespace

absl::Status SaveRows(const frames::RowModel& model, const RowStream& stream,
                      const std::string& path) {
  for (const std::string& input : stream.paths) {
    if (std::error_code error; std::filesystem::equivalent(input, path, error))
      return Invalid(path, ": the output would replace the input; give it another name");
  }
  return IsParquet(path) ? SaveParquet(model, stream, path) : SaveCsv(model, stream, path);
}

}  // namespace fenc::client

#include "client/cli/transform_command.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/container_limits.h"
#include "base/quote.h"
#include "base/status.h"
#include "client/cli/file_binding.h"
#include "client/cli/progress.h"
#include "client/csv/reader.h"
#include "client/rows/parquet.h"
#include "client/rows/save_rows.h"
#include "client/table/column_type.h"
#include "engine/engine.h"
#include "frames/local_model.h"

namespace fenc::client {
namespace {

// A Parquet column has one type, so all the cells of a CSV file must be seen before the first is
// written. A pipe cannot be read twice, and its columns stay text.
absl::StatusOr<std::vector<DataType>> TypesOfKept(const TransformArguments& arguments,
                                                  const frames::Schema& schema) {
  if (arguments.keep.empty() || !IsParquet(arguments.output)) return std::vector<DataType>();
  FENC_ASSIGN_OR_RETURN(InputColumns columns, ColumnsOfInputs(schema, arguments.rows.columns));
  const size_t first = columns.wanted.names.size();
  columns.wanted.names.insert(columns.wanted.names.end(), arguments.keep.begin(),
                              arguments.keep.end());
  columns.wanted.advice += ", and check --keep";
  std::vector<ColumnSurvey> surveys(arguments.keep.size());
  for (const std::string& path : arguments.inputs) {
    if (IsParquet(path)) continue;
    if (std::error_code error; !std::filesystem::is_regular_file(path, error))
      return std::vector<DataType>();
    FENC_ASSIGN_OR_RETURN(CsvReader reader,
                          CsvReader::Open(path, columns.wanted, arguments.rows.csv));
    // An error is left for the run itself, which may find an earlier one.
    for (Progress progress("checking"); reader.Next().value_or(false); progress.Update(reader)) {
      for (size_t i = 0; i < surveys.size(); ++i) surveys[i].Add(reader, first + i);
    }
  }
  std::vector<DataType> types(surveys.size());
  std::ranges::transform(surveys, types.begin(), &ColumnSurvey::NullableType);
  return types;
}

void NoteUnknownKeys(const Model& model) {
  std::string list;
  for (const auto& [feature, count] : model.unknown_keys()) {
    if (count > 0) absl::StrAppend(&list, list.empty() ? "" : ", ", count, " in ", Quote(feature));
  }
  if (!list.empty()) PrintNote("unknown keys got their tables' defaults: " + list);
}

}  // namespace

absl::Status RunTransform(const TransformArguments& arguments) {
  if (!IsCsv(arguments.output) && !IsParquet(arguments.output))
    return Invalid(arguments.output, ": the output's name must end in .parquet, .csv or .tsv");
  if (std::set(arguments.keep.begin(), arguments.keep.end()).size() != arguments.keep.size())
    return Invalid("--keep lists a column twice");
  EngineOptions options;
  if (arguments.device != "auto")
    options.device = arguments.device == "cuda" ? Device::kCuda : Device::kCpu;
  FENC_ASSIGN_OR_RETURN(const Model loaded, Engine(options).Load(arguments.model));
  for (const std::string& warning : loaded.warnings()) PrintNote(warning);
  const frames::LocalModel model(loaded);
  if (model.schema().row_wise != true) {
    return Invalid("model ", Quote(model.schema().model),
                   " is not proved row-wise: a row's values may depend on the other rows of its "
                   "batch, as with a mean; "
                   "run all the rows at once from Python, or export it with a free first dimension "
                   "and fitted constants");
  }

  RowStream stream{.paths = arguments.inputs,
                   .options = arguments.rows,
                   .outputs = arguments.outputs,
                   .keep = arguments.keep};
  FENC_ASSIGN_OR_RETURN(stream.kept_types, TypesOfKept(arguments, model.schema()));
  // A thread parses or spells a whole batch of CSV. With Parquet, each stage shares its own work
  // among the cores, and threads only keep reading, running and writing going at once.
  constexpr int kStages = 3;
  const bool only_parquet =
      IsParquet(arguments.output) && std::ranges::all_of(arguments.inputs, IsParquet);
  stream.threads = only_parquet ? kStages : std::max(AvailableCores(), kStages);
  if (only_parquet) stream.parquet_cells = 1 << 23;
  FENC_RETURN_IF_ERROR(SaveRows(model, stream, arguments.output));
  NoteUnknownKeys(loaded);
  return absl::OkStatus();
}

}  // namespace fenc::client

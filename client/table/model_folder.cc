#include "client/table/model_folder.h"

#include <filesystem>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/terminal.h"
#include "client/csv/number.h"
#include "client/internal/errors.h"
#include "client/table/onnx_model.h"

namespace fenc::client {
namespace {

namespace fs = std::filesystem;

constexpr char kModelFile[] = "model.onnx";

// Empty if the folder cannot be read.
std::vector<fs::path> List(const fs::path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
}

absl::Status CheckPaths(const std::vector<TableSource>& sources, const fs::path& folder) {
  std::error_code error;
  for (const TableSource& source : sources) {
    if (!fs::is_regular_file(source.path, error) && !error) {
      return Invalid("%s: not a regular file; a table is read twice, so save it first",
                     source.path);
    }
  }
  for (const fs::path& entry : List(folder)) {
    if (IsWholeNumber(entry.filename().string()) && fs::exists(entry / kModelFile, error)) {
      return Invalid("%s holds numbered versions; write the next one, with -o %s", folder.string(),
                     (folder / "VERSION").string());
    }
  }
  return absl::OkStatus();
}

// Adds each data file to `made` as it appears.
absl::Status Write(const std::vector<TableSource>& sources, const fs::path& folder,
                   std::vector<fs::path>& made, std::ostream& out) {
  FENC_TRY_ASSIGN(StagedFile model, StagedFile::Create(folder / kModelFile));
  std::vector<Table> tables;
  std::vector<TableRow> summary = {{"INPUT", "TYPE", "OUTPUT", "TYPE", "KEYS"}};
  for (const TableSource& source : sources) {
    FENC_TRY_ASSIGN(Table table, ReadTable(source, folder));
    FENC_TRY(table.keys.Sync());
    FENC_TRY(table.values.Sync());
    summary.push_back({table.input_name, std::string(DataTypeName(table.keys.type())),
                       table.output_name, std::string(DataTypeName(table.values.type())),
                       absl::StrCat(table.keys.size())});
    tables.push_back(std::move(table));
  }
  FENC_TRY_ASSIGN(const std::string encoded, EncodeModel(tables));
  FENC_TRY(model.Append(encoded));
  FENC_TRY(model.Sync());

  std::set<fs::path> used;
  for (Table& table : tables) {
    for (StoredColumn* column : {&table.keys, &table.values}) {
      if (!column->file()) continue;
      FENC_TRY(column->file()->Commit());
      made.push_back(folder / column->file_name());
      used.insert(column->file_name());
    }
  }
  // This one rename switches a reader from the old model to the new.
  FENC_TRY(model.Commit());
  for (const fs::path& entry : List(folder)) {
    std::error_code ignored;
    const fs::path name = entry.filename();
    if (StoredColumn::IsDataFile(name) && !used.contains(name)) fs::remove(entry, ignored);
  }
  out << FormatTable(std::move(summary));
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteModelFolder(const std::vector<TableSource>& sources, const std::string& folder,
                              std::ostream& out) {
  FENC_TRY(CheckPaths(sources, folder));
  std::vector<fs::path> made;
  std::error_code error;
  fs::path level;
  for (const fs::path& part : fs::path(folder)) {
    level /= part;
    if (fs::create_directory(level, error)) made.push_back(level);
    if (error) break;
  }
  absl::Status status = error ? Invalid("%s: cannot make the folder: %s", folder, error.message())
                              : Write(sources, folder, made, out);
  for (; !status.ok() && !made.empty(); made.pop_back()) fs::remove(made.back(), error);
  return status;
}

}  // namespace fenc::client

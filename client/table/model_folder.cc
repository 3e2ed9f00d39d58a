#include "client/table/model_folder.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <set>
#include <system_error>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/file_lock.h"
#include "base/status.h"
#include "client/cli/terminal.h"
#include "client/csv/number.h"
#include "client/table/onnx_model.h"
#include "engine/repository/scan.h"
#include "engine/updates/stored_model.h"

namespace fenc::client {
namespace {

namespace fs = std::filesystem;

using Columns = std::vector<StoredColumn*>;

// Empty if the folder cannot be read.
std::vector<fs::path> List(const fs::path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
}

absl::Status CannotMake(const fs::path& folder, const std::error_code& error) {
  return Invalid(folder.string(), ": cannot make the folder: ", error.message());
}

absl::Status CheckPaths(const std::vector<TableSource>& sources, const fs::path& folder) {
  std::error_code error;
  for (const TableSource& source : sources) {
    if (!fs::is_regular_file(source.path, error) && !error) {
      return Invalid(source.path, ": not a regular file; a table is read twice, so save it first");
    }
  }
  for (const fs::path& entry : List(folder)) {
    if (IsWholeNumber(entry.filename().string()) && fs::exists(entry / kModelFile, error)) {
      return Invalid(folder.string(), " holds numbered versions; write the next one, with -o ",
                     (folder / "VERSION").string());
    }
  }
  return absl::OkStatus();
}

// Where data waits until it is published: the folder, or else its nearest parent that exists.
absl::StatusOr<fs::path> FindWorkFolder(const fs::path& folder) {
  std::error_code error;
  fs::path level = folder;
  while (level.has_relative_path() && !fs::exists(level, error)) level = level.parent_path();
  if (level.empty()) level = ".";
  if (!fs::is_directory(level, error))
    return CannotMake(folder, std::make_error_code(std::errc::not_a_directory));
  if (access(level.c_str(), W_OK) != 0 && level != folder)
    return CannotMake(folder, {errno, std::generic_category()});
  // A model that cannot be replaced should be found before the files are read.
  if (level == folder) FENC_RETURN_IF_ERROR(StagedFile::Create(folder / kModelFile).status());
  return level;
}

// Puts the data in the folder, then the model, and then removes the data and the updates of
// earlier models.
absl::Status Fill(const fs::path& folder, const Columns& columns, const std::string& model) {
  std::set<fs::path> used;
  absl::Cleanup undo = [&] {
    std::error_code ignored;
    for (const fs::path& name : used) fs::remove(folder / name, ignored);
  };
  FENC_ASSIGN_OR_RETURN(StagedFile staged, StagedFile::Write(folder / kModelFile, model));
  for (StoredColumn* column : columns) {
    used.insert(column->file_name());
    FENC_RETURN_IF_ERROR(column->MoveTo(folder));
  }
  // This one rename switches a reader from the old model to the new.
  FENC_RETURN_IF_ERROR(staged.Commit());
  std::move(undo).Cancel();
  std::error_code ignored;
  for (const DeltaName& delta : ListDeltas(folder / kModelFile).value_or(std::vector<DeltaName>()))
    fs::remove(delta.path, ignored);
  RemoveOldTableData(folder / kModelFile, {used.begin(), used.end()});
  return absl::OkStatus();
}

absl::Status Replace(const fs::path& folder, const Columns& columns, const std::string& model) {
  FENC_ASSIGN_OR_RETURN(const FileLock lock, FileLock::Wait(folder / kWritersLock));
  return Fill(folder, columns, model);
}

// A new folder is filled under a hidden name, which servers skip, and appears whole.
absl::Status Create(const fs::path& folder, const Columns& columns, const std::string& model) {
  const fs::path hidden =
      folder.parent_path() / absl::StrFormat(".fenc-%08x.tmp", std::random_device()());
  std::error_code error;
  fs::create_directories(hidden, error);
  if (error) return CannotMake(folder, error);
  const absl::Cleanup tidy = [&] {
    std::error_code ignored;
    fs::remove_all(hidden, ignored);
  };
  FENC_RETURN_IF_ERROR(Fill(hidden, columns, model));
  fs::rename(hidden, folder, error);
  if (!error) return absl::OkStatus();
  // Another run may have made it meanwhile.
  std::error_code ignored;
  if (fs::is_directory(folder, ignored)) return Replace(folder, columns, model);
  return CannotMake(folder, error);
}

}  // namespace

absl::Status WriteModelFolder(const std::vector<TableSource>& sources, const std::string& folder,
                              std::ostream& out) {
  fs::path target = folder;
  while (target.has_relative_path() && target.has_parent_path() &&
         (!target.has_filename() || target.filename() == "."))
    target = target.parent_path();
  FENC_RETURN_IF_ERROR(CheckPaths(sources, target));
  FENC_ASSIGN_OR_RETURN(const fs::path work_folder, FindWorkFolder(target));
  std::vector<Table> tables;
  std::vector<TableRow> summary = {{"INPUT", "TYPE", "OUTPUT", "TYPE", "KEYS"}};
  for (const TableSource& source : sources) {
    FENC_ASSIGN_OR_RETURN(Table table, ReadTable(source, work_folder));
    FENC_RETURN_IF_ERROR(table.keys.Finish());
    FENC_RETURN_IF_ERROR(table.values.Finish());
    summary.push_back({table.input_name, std::string(NameOf(table.keys.type())), table.output_name,
                       absl::StrCat(NameOf(table.values.type()),
                                    table.width > 0 ? absl::StrCat(" [", table.width, "]") : ""),
                       absl::StrCat(table.keys.size())});
    tables.push_back(std::move(table));
  }
  FENC_ASSIGN_OR_RETURN(const std::string model, EncodeModel(tables));
  Columns external;
  for (Table& table : tables) {
    for (StoredColumn* column : {&table.keys, &table.values}) {
      if (column->is_external()) external.push_back(column);
    }
  }
  FENC_RETURN_IF_ERROR(work_folder == target ? Replace(target, external, model)
                                             : Create(target, external, model));
  out << FormatTable(std::move(summary));
  return absl::OkStatus();
}

}  // namespace fenc::client

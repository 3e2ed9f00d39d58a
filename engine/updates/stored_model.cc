#include "engine/updates/stored_model.h"

#include <algorithm>
#include <random>

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>

#include "base/status.h"
#include "engine/onnx/checksums.h"
#include "engine/onnx/import.h"
#include "engine/repository/wholeness.h"
#include "kernels/core/word.h"

namespace fenc {
namespace {

constexpr char kDataExtension[] = ".bin";

// A folder may hold several models that are each NAME.onnx.
std::string DataPrefixOf(const std::filesystem::path& model_file) {
  return (model_file.stem() == "model" ? "" : model_file.stem().string() + ".") + "fenc-table-";
}

void NoteHighest(const std::string& table, const Literal& values,
                 std::map<std::string, int64_t>& highest) {
  if (!IsInteger(values.type.dtype) || values.size() == 0) return;
  int64_t& so_far = highest.try_emplace(table, INT64_MIN).first->second;
  for (int64_t i = 0; i < values.size(); ++i)
    so_far = std::max(so_far, LoadWord(values.type.dtype, values.data.data(), i));
}

absl::Status ReadOnce(const std::filesystem::path& file, StoredModel& model) {
  FENC_ASSIGN_OR_RETURN(model.graph, ImportOnnx(file, model.files));
  FENC_RETURN_IF_ERROR(model.files.data_failure());
  std::vector<std::string> doubts;
  FENC_RETURN_IF_ERROR(CheckWhole(model.files, {.waits = kUsualWaits}, doubts));
  FENC_RETURN_IF_ERROR(VerifyChecksums(model.files));
  FENC_ASSIGN_OR_RETURN(model.log, UpdateLog::Of(file, model.graph, model.files));
  model.news = model.log.ReadOn();
  FENC_RETURN_IF_ERROR(model.news.trouble);
  model.highest_values = model.log.folded().highest_values;
  for (const UpdatableTable& table : model.log.tables())
    NoteHighest(table.name, EntriesOf(table, model.graph).values, model.highest_values);
  for (const TableChanges* changes : model.news.changes())
    NoteHighest(changes->table, changes->set.values, model.highest_values);
  return model.log.Fold(model.news, model.graph);
}

}  // namespace

absl::StatusOr<StoredModel> StoredModel::Read(const std::filesystem::path& file) {
  // A compaction may replace the files between the reading of one and the next.
  constexpr int kMaxTries = 10;
  for (int tries = 0; tries < kMaxTries; ++tries) {
    StoredModel model;
    const absl::Status read = ReadOnce(file, model);
    if (model.files.Changed()) continue;
    FENC_RETURN_IF_ERROR(read);
    return model;
  }
  return StillChanging();
}

void RemoveOldTableData(const std::filesystem::path& model_file,
                        const std::set<std::string>& used) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::absolute(model_file).parent_path();
  std::vector<std::string> old;
  std::vector<fs::path> neighbours;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    if (name.ends_with(".onnx") && name != model_file.filename()) neighbours.push_back(it->path());
    if (name.starts_with(DataPrefixOf(model_file)) && name.ends_with(kDataExtension) &&
        !used.contains(name))
      old.push_back(name);
  }
  for (const fs::path& neighbour : neighbours) {
    if (old.empty()) return;
    const absl::StatusOr<HostBuffer> bytes = ModelFiles().ReadWhole(neighbour, INT32_MAX);
    if (!bytes.ok()) continue;
    const std::string_view text(bytes->data<char>(), bytes->size());
    std::erase_if(old, [&](const std::string& name) { return absl::StrContains(text, name); });
  }
  for (const std::string& name : old) fs::remove(folder / name, error);
}

std::string NewTableDataName(const std::filesystem::path& model_file) {
  std::random_device random;
  return absl::StrFormat("%s%08x%08x%s", DataPrefixOf(model_file), random(), random(),
                         kDataExtension);
}

}  // namespace fenc

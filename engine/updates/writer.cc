#include "engine/updates/writer.h"

#include <algorithm>
#include <set>

#include "base/file_lock.h"
#include "base/quote.h"
#include "base/staged_file.h"
#include "base/status.h"
#include "engine/onnx/import.h"
#include "engine/repository/plan_model.h"
#include "engine/updates/stored_model.h"

namespace fenc {
namespace {

// A compaction costs as much as the model is large. Waiting for a share of that size keeps its cost
// in step with the changes, and the upper limit keeps a server's deltas small.
constexpr int64_t kModelBytesPerPendingByte = 32;
constexpr int64_t kMinPendingBytes = 1 << 20;
constexpr int64_t kMaxPendingBytes = 32 << 20;
constexpr int64_t kMaxPendingFiles = 1000;

constexpr int kMaxTries = 100;

}  // namespace

absl::StatusOr<UpdateWriter> UpdateWriter::Open(const std::filesystem::path& path) {
  FENC_ASSIGN_OR_RETURN(const ModelSource source, FindVersion(path));
  FENC_RETURN_IF_ERROR(source.problem);
  UpdateWriter writer;
  FENC_RETURN_IF_ERROR(writer.Reopen(source.file));
  return writer;
}

absl::Status UpdateWriter::Reopen(const std::filesystem::path& file) {
  for (int tries = 0; tries < kMaxTries; ++tries) {
    files_ = ModelFiles::SkippingLargeData();
    const absl::StatusOr<Graph> graph = ImportOnnx(file, files_);
    if (files_.Changed()) continue;
    FENC_RETURN_IF_ERROR(graph.status());
    FENC_RETURN_IF_ERROR(files_.data_failure());
    FENC_ASSIGN_OR_RETURN(log_, UpdateLog::Of(file, *graph, files_));
    pending_bytes_ = 0;
    return absl::OkStatus();
  }
  return StillChanging();
}

absl::Status UpdateWriter::Check(const std::vector<TableChanges>& changes) const {
  std::set<std::string> names;
  for (const TableChanges& each : changes) {
    FENC_ASSIGN_OR_RETURN(const UpdatableTable* table, FindTable(tables(), each.table));
    FENC_RETURN_IF_ERROR(table->Check(each));
    if (!names.insert(each.table).second)
      return Invalid("table ", Quote(each.table), " is listed twice");
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> UpdateWriter::Write(std::vector<TableChanges> changes,
                                            const std::optional<std::string>& after) {
  FENC_RETURN_IF_ERROR(Check(changes));
  for (const TableChanges& each : changes)
    FENC_RETURN_IF_ERROR(Annotate(CheckUnambiguous(each), "table ", Quote(each.table)));
  const std::filesystem::path file = model_file();
  // Updates belong to the ONNX file, which tells its data from other data only by checksums.
  if (HasUncheckedData(files_)) {
    if (after)
      return Invalid("its external data has no checksums; compact it first, which adds them");
    FENC_RETURN_IF_ERROR(Compact(file));
  }
  Delta delta{.tables = std::move(changes)};
  for (int tries = 0; tries < kMaxTries; ++tries) {
    FENC_ASSIGN_OR_RETURN(const std::optional<int64_t> number, TryToWrite(delta, after));
    if (number) return *number;
    FENC_RETURN_IF_ERROR(Reopen(file));
    FENC_RETURN_IF_ERROR(Check(delta.tables));
  }
  return StillChanging();
}

absl::StatusOr<std::optional<int64_t>> UpdateWriter::TryToWrite(
    Delta& delta, const std::optional<std::string>& after) {
  const std::filesystem::path folder = std::filesystem::absolute(model_file()).parent_path();
  FENC_ASSIGN_OR_RETURN(const FileLock lock, FileLock::Wait(folder / kWritersLock));
  if (files_.Changed()) return std::nullopt;
  // An update that followed a gap or a bad file would never be served.
  const UpdateLog::News news = log_.ReadOn();
  FENC_RETURN_IF_ERROR(news.trouble);
  pending_bytes_ += news.bytes;
  const UpdatePosition& last = log_.position();
  if (after && *after != last.id)
    return absl::AbortedError("the model has been updated since it was read");
  delta.previous = last.id;
  delta.position = {
      .lineage = last.lineage,
      .number = last.number + 1,
      .time = std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now())};
  FENC_ASSIGN_OR_RETURN(const std::string bytes, EncodeDelta(delta));
  FENC_ASSIGN_OR_RETURN(StagedFile staged,
                        StagedFile::Write(log_.PathOf(delta.position.number), bytes));
  // These two can happen only where the lock does not hold, or to a program that ignores it.
  const absl::Status committed = staged.CommitAsNew();
  if (absl::IsAlreadyExists(committed)) return std::nullopt;
  FENC_RETURN_IF_ERROR(committed);
  if (files_.Changed()) return std::nullopt;
  written_bytes_ = std::ssize(bytes);
  return delta.position.number;
}

absl::Status UpdateWriter::CompactIfDue() const {
  int64_t model_bytes = 0;
  for (const auto& [path, file] : files_.files())
    model_bytes += file.stamp.value_or(FileStamp{}).size;
  const int64_t most =
      std::clamp(model_bytes / kModelBytesPerPendingByte, kMinPendingBytes, kMaxPendingBytes);
  const int64_t pending_files = log_.position().number + 1 - log_.folded().position.number;
  if (pending_bytes_ + written_bytes_ < most && pending_files < kMaxPendingFiles)
    return absl::OkStatus();
  return Compact(model_file(), /*waits=*/false);
}

}  // namespace fenc

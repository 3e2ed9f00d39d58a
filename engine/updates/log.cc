#include "engine/updates/log.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <nlohmann/json.hpp>

#include "base/open_file.h"
#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr char kExtension[] = ".delta";

bool IsLineage(std::string_view text) {
  return text.size() == 16 && std::ranges::all_of(text, absl::ascii_isxdigit);
}

}  // namespace

absl::StatusOr<std::vector<DeltaName>> ListDeltas(const fs::path& model_file) {
  const std::string prefix = model_file.stem().string() + ".";
  std::vector<DeltaName> found;
  std::error_code error;
  for (fs::directory_iterator
           it(model_file.has_parent_path() ? model_file.parent_path() : ".", error),
       end;
       !error && it != end; it.increment(error)) {
    const std::string file = it->path().filename();
    std::string_view middle = file;
    if (!absl::ConsumePrefix(&middle, prefix) || !absl::ConsumeSuffix(&middle, kExtension))
      continue;
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(middle, absl::MaxSplits('.', 1));
    if (int64_t number = 0; IsLineage(parts.first) && absl::SimpleAtoi(parts.second, &number))
      found.push_back({it->path(), parts.first, number});
  }
  if (error) return FileError(error.value(), "cannot list its updates");
  return found;
}

absl::StatusOr<FoldedUpdates> FoldedUpdates::Parse(const std::string& json) {
  try {
    const Json parts = Json::parse(json);
    const std::chrono::microseconds time(parts.at("time_us").get<int64_t>());
    FoldedUpdates folded{
        {parts.at("lineage"), parts.at("number"), parts.at("id"), UpdatePosition::Time(time)},
        parts.at("highest_values")};
    if (IsLineage(folded.position.lineage) && folded.position.number > 0 &&
        folded.position.number < INT64_MAX / 2)
      return folded;
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): the error below covers it.
  }
  return Invalid("the metadata ", Quote(kFoldedUpdatesKey), " is not what a compaction writes");
}

std::string FoldedUpdates::ToJson() const {
  return Json{{"lineage", position.lineage},
              {"number", position.number},
              {"id", position.id},
              {"time_us", position.time.time_since_epoch().count()},
              {"highest_values", highest_values}}
      .dump();
}

std::vector<const TableChanges*> UpdateLog::News::changes() const {
  std::vector<const TableChanges*> all;
  for (const Delta& delta : deltas) {
    for (const TableChanges& each : delta.tables) all.push_back(&each);
  }
  return all;
}

absl::StatusOr<UpdateLog> UpdateLog::Of(const fs::path& model_file, const Graph& graph,
                                        const ModelFiles& files) {
  UpdateLog log;
  log.model_file_ = model_file;
  log.tables_ = UpdatableTablesOf(graph);
  const ModelFiles::File& file = files.files().at(model_file);
  log.model_stamp_ = file.stamp;
  if (graph.folded_updates.empty()) {
    const std::string lineage = absl::StrFormat("%08x%08x", file.crc, file.bytes_read);
    log.folded_.position = {.lineage = lineage, .id = lineage};
  } else {
    FENC_ASSIGN_OR_RETURN(log.folded_, FoldedUpdates::Parse(graph.folded_updates));
  }
  log.position_ = log.folded_.position;
  return log;
}

fs::path UpdateLog::PathOf(int64_t number) const {
  return fs::path(model_file_)
      .replace_extension(absl::StrFormat(".%s.%08d%s", position_.lineage, number, kExtension));
}

std::vector<fs::path> UpdateLog::PathsRead() const {
  std::vector<fs::path> paths;
  for (int64_t number = folded_.position.number + 1; number <= position_.number; ++number)
    paths.push_back(PathOf(number));
  return paths;
}

absl::StatusOr<Delta> UpdateLog::Read(int64_t number) const {
  FENC_ASSIGN_OR_RETURN(const HostBuffer bytes,
                        ModelFiles().ReadWhole(PathOf(number), kMaxDeltaBytes));
  FENC_ASSIGN_OR_RETURN(Delta delta,
                        DecodeDelta({bytes.data<char>(), static_cast<size_t>(bytes.size())}));
  if (delta.position.number != number || delta.position.lineage != position_.lineage)
    return Invalid("it was written under another name");
  for (const TableChanges& changes : delta.tables) {
    FENC_ASSIGN_OR_RETURN(const UpdatableTable* table, FindTable(tables_, changes.table));
    FENC_RETURN_IF_ERROR(table->Check(changes));
  }
  return delta;
}

// The folder is listed first. A writer adds its files in order, so one that is missing afterwards,
// and comes before one that was listed, is a true gap.
UpdateLog::News UpdateLog::ReadOn(int64_t max_bytes) {
  News news;
  if (tables_.empty()) return news;
  const absl::StatusOr<std::vector<DeltaName>> names = ListDeltas(model_file_);
  news.trouble = names.status();
  int64_t newest = 0;
  for (const DeltaName& name : names.value_or(std::vector<DeltaName>())) {
    const bool is_ours = name.lineage == position_.lineage;
    newest = std::max(newest, is_ours ? name.number : 0);
    news.of_other_lineages += is_ours ? 0 : 1;
  }
  while (position_.number < newest) {
    const int64_t number = position_.number + 1;
    const std::optional<FileStamp> stamp = FileStamp::Of(PathOf(number));
    news.was_cut_short = stamp && stamp->size > max_bytes - news.bytes;
    if (news.was_cut_short) break;
    absl::StatusOr<Delta> delta =
        stamp ? Read(number) : Invalid("it is missing, but update ", newest, " is there");
    news.has_diverged = delta.ok() && delta->previous != position_.id;
    if (news.has_diverged)
      delta = Invalid("it follows another update ", number - 1, " than this model has");
    if (!delta.ok()) {
      news.trouble = absl::DataLossError(absl::StrCat(
          "update ", number, ", ", Quote(PathOf(number).filename().string()), ": ",
          delta.status().message(),
          absl::IsUnimplemented(delta.status()) ? ""
                                                : "; restore it, or delete it and those after it"));
      break;
    }
    news.bytes += stamp->size;
    position_ = delta->position;
    news.deltas.push_back(*std::move(delta));
  }
  return news;
}

absl::Status UpdateLog::Fold(const News& news, Graph& graph) {
  return FoldChanges(news.changes(), tables_, graph);
}

}  // namespace fenc

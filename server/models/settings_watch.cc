#include "server/models/settings_watch.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"
#include "server/models/settings.h"
#include "server/models/triton_config.h"

namespace fenc {
namespace {

constexpr int64_t kMostYamlBytes = 64 << 10;
constexpr int64_t kMostTritonBytes = 16 << 20;

struct Text {
  const std::string& text;
  const std::optional<FileStamp>& stamp;  // Nothing if there is no file.
};

bool IsBlank(std::string_view text) {
  return absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xef\xbb\xbf")).empty();
}

// ABORTED if the file looks like what an accident leaves of the good one. An edit that only removes
// the file, or its last lines, looks the same, so those are believed once they have `lasted`.
absl::Status CheckNotRemains(const std::string& name, Text good, Text now, bool lasted) {
  const auto hold = [&](const char* what, const char* way_out) {
    return absl::AbortedError(
        absl::StrCat(Quote(name), what, ", so the last good settings stay in force", way_out));
  };
  if (IsBlank(good.text)) return absl::OkStatus();
  if (!now.stamp) return lasted ? absl::OkStatus() : hold(" is gone", " for now");
  if (IsBlank(now.text)) return hold(" is empty", "; for the defaults, delete it");
  if (!good.text.starts_with(now.text)) return absl::OkStatus();
  const std::string_view lost = std::string_view(good.text).substr(now.text.size());
  if (IsBlank(lost)) return absl::OkStatus();
  const bool whole_line = now.text.back() == '\n' || lost[0] == '\n' || lost[0] == '\r';
  if (!whole_line && good.text.back() == '\n')
    return hold(" is cut in the middle of a line", "; if that is meant, end the line");
  const bool in_place = good.stamp && good.stamp->IsSameFile(*now.stamp);
  return lasted || !in_place ? absl::OkStatus() : hold(" has lost its end", " for now");
}

absl::StatusOr<std::string> ReadText(const std::filesystem::path& file, bool listed,
                                     int64_t most_bytes, ModelFiles& files) {
  if (!files.Exists(file) && !listed) return "";
  FENC_ASSIGN_OR_RETURN(const HostBuffer bytes, files.ReadWhole(file, most_bytes));
  return std::string(bytes.data<char>(), bytes.size());
}

}  // namespace

absl::Status SettingsWatch::Update(const FoundModel& model, const Waits& waits,
                                   std::vector<std::string>& notes) {
  FENC_RETURN_IF_ERROR(model.problem);
  const std::string yaml_name = model.settings_file.empty() ? kSettingsFile : model.settings_file;
  if (status_.ok() && files_.files().contains(model.folder / yaml_name) && !files_.Changed())
    return status_;
  yaml_name_ = yaml_name;
  files_ = {};
  status_ = Read(model, waits, notes);
  if (!status_.ok() && files_.Changed()) status_ = StillChanging();
  return status_;
}

absl::Status SettingsWatch::Read(const FoundModel& model, const Waits& waits,
                                 std::vector<std::string>& notes) {
  const std::filesystem::path yaml = model.folder / yaml_name_;
  const std::filesystem::path triton = model.folder / kTritonConfigFile;
  SettingsText text;
  FENC_ASSIGN_OR_RETURN(text.yaml,
                        ReadText(yaml, !model.settings_file.empty(), kMostYamlBytes, files_));
  FENC_ASSIGN_OR_RETURN(text.triton,
                        ReadText(triton, model.has_triton_config, kMostTritonBytes, files_));
  const Stamps stamps{files_.files().at(yaml).stamp, files_.files().at(triton).stamp};
  const bool triton_decided = last_good_ && MayDecideAnswers(last_good_->triton);
  if (!triton_decided && !MayDecideAnswers(text.triton)) text.triton.clear();

  if (text != last_good_) {
    FENC_RETURN_IF_ERROR(CheckNoWriter(files_));
    if (last_good_ && waits.settle.count() > 0) {
      FENC_RETURN_IF_ERROR(AwaitSettling(files_, waits.settle));
      const auto now = std::chrono::steady_clock::now();
      if (std::exchange(doubted_, text) != text) doubted_since_ = now;
      const bool lasted = now - doubted_since_ >= waits.patience;
      FENC_RETURN_IF_ERROR(CheckNotRemains(yaml_name_, {last_good_->yaml, good_stamps_.yaml},
                                           {text.yaml, stamps.yaml}, lasted));
      if (triton_decided) {
        FENC_RETURN_IF_ERROR(CheckNotRemains(kTritonConfigFile,
                                             {last_good_->triton, good_stamps_.triton},
                                             {text.triton, stamps.triton}, lasted));
      }
    }
    FENC_RETURN_IF_ERROR(ParseSettingsFiles(text, {}, yaml_name_).status());
    if (stamps.yaml && IsBlank(text.yaml))
      notes.push_back(Quote(model.name + "/" + yaml_name_) + " is empty, so the defaults apply");
  }
  if (stamps.triton && text != last_good_) {
    notes.push_back(Quote(model.name + "/" + kTritonConfigFile) +
                    ": only version_policy, default_model_filename and reshape are followed");
  }
  last_good_ = text;
  good_stamps_ = stamps;
  doubted_.reset();
  return absl::OkStatus();
}

}  // namespace fenc

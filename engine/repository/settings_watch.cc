#include "engine/repository/settings_watch.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/repository/settings.h"
#include "engine/repository/triton_config.h"

namespace fenc {
namespace {

constexpr int64_t kMaxYamlBytes = 64 << 10;
constexpr int64_t kMaxTritonBytes = 16 << 20;

bool IsBlank(std::string_view text) {
  return absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xef\xbb\xbf")).empty();
}

// Whether any line is more than a comment or a document's marker, or the start of one.
bool HasYamlSettings(std::string_view yaml) {
  // The bytes of byte order marks, and the zeros of UTF-16, count as blank.
  constexpr std::string_view kFiller(" \t\r-.\xef\xbb\xbf\xfe\xff\0", 11);
  return absl::c_any_of(absl::StrSplit(yaml, '\n'), [&](std::string_view line) {
    const size_t start = line.find_first_not_of(kFiller);
    return start != std::string_view::npos && line[start] != '#';
  });
}

// ABORTED if the file looks like what an accident leaves of the good one, or of its successor. Some
// edits look the same, so those are believed once they have `lasted`.
absl::Status CheckNotRemains(const std::string& name, std::string_view good, std::string_view now,
                             bool is_gone, bool (*has_settings)(std::string_view), bool lasted) {
  const auto hold = [&](const char* what, const char* way_out) {
    return absl::AbortedError(
        absl::StrCat(Quote(name), what, ", so the last good settings stay in force", way_out));
  };
  const auto hold_for_now = [&](const char* what) {
    return lasted ? absl::OkStatus() : hold(what, " for now");
  };
  if (now == good || !has_settings(good)) return absl::OkStatus();
  if (is_gone) return hold_for_now(" is gone");
  if (IsBlank(now)) return hold(" is empty", "; for the defaults, delete it");
  if (good.starts_with(now)) {
    const std::string_view lost = good.substr(now.size());
    if (IsBlank(lost)) return absl::OkStatus();
    const bool whole_line = now.back() == '\n' || lost[0] == '\n' || lost[0] == '\r';
    if (!whole_line && good.back() == '\n')
      return hold(" is cut in the middle of a line", "; if that is meant, end the line");
    return hold_for_now(" has lost its end");
  }
  if (!has_settings(now)) return hold_for_now(" has no settings");
  if (good.back() == '\n' && now.back() != '\n') return hold_for_now(" has no newline at its end");
  return absl::OkStatus();
}

bool IsDanglingLink(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_symlink(file, ignored) &&
         std::filesystem::status(file, ignored).type() == std::filesystem::file_type::not_found;
}

absl::StatusOr<std::string> ReadText(const std::filesystem::path& file, bool listed,
                                     int64_t max_bytes, ModelFiles& files) {
  if (!files.Exists(file) && !listed) return "";
  FENC_ASSIGN_OR_RETURN(const HostBuffer bytes, files.ReadWhole(file, max_bytes));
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
                        ReadText(yaml, !model.settings_file.empty(), kMaxYamlBytes, files_));
  if (files_.Exists(triton) && IsDanglingLink(triton)) {
    notes.push_back("ignoring " + Quote(model.name + "/" + kTritonConfigFile) +
                    ": it is a link to nothing");
  } else {
    FENC_ASSIGN_OR_RETURN(text.triton,
                          ReadText(triton, model.has_triton_config, kMaxTritonBytes, files_));
  }
  const bool has_yaml = files_.files().at(yaml).stamp.has_value();
  const bool has_triton = files_.files().at(triton).stamp.has_value();
  // The file is judged as it is, but kept only if it decides something.
  const std::string whole_triton = text.triton;
  if (!MayDecideAnswers(text.triton)) text.triton.clear();

  if (text != last_good_) {
    FENC_RETURN_IF_ERROR(CheckNoWriter(files_));
    const absl::Status parsed = ParseSettingsFiles(text, {}, yaml_name_).status();
    if (last_good_ && waits.settle.count() > 0) {
      FENC_RETURN_IF_ERROR(AwaitSettling(files_, waits.settle));
      const auto now = std::chrono::steady_clock::now();
      if (std::exchange(doubted_, text) != text) doubted_since_ = now;
      // A mistake changes nothing either, and is best reported at once.
      const bool lasted = now - doubted_since_ >= waits.patience || !parsed.ok();
      // Another spelling, which was ignored so far, may have come to light.
      const bool yaml_is_gone = !has_yaml || !FileStamp::Of(good_yaml_);
      FENC_RETURN_IF_ERROR(CheckNotRemains(good_yaml_.filename(), last_good_->yaml, text.yaml,
                                           yaml_is_gone, HasYamlSettings, lasted));
      FENC_RETURN_IF_ERROR(CheckNotRemains(kTritonConfigFile, last_good_->triton, whole_triton,
                                           !has_triton, MayDecideAnswers, lasted));
    }
    FENC_RETURN_IF_ERROR(parsed);
    if (has_yaml && IsBlank(text.yaml))
      notes.push_back(Quote(model.name + "/" + yaml_name_) + " is empty, so the defaults apply");
  }
  if (has_triton && text != last_good_) {
    notes.push_back(Quote(model.name + "/" + kTritonConfigFile) +
                    ": only version_policy, default_model_filename and reshape are followed");
  }
  last_good_ = text;
  good_yaml_ = yaml;
  doubted_.reset();
  return absl::OkStatus();
}

}  // namespace fenc

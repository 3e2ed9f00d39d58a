#include "engine/repository/choice.h"

#include <algorithm>
#include <ranges>

#include "base/quote.h"
#include "base/status.h"
#include "engine/repository/settings.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;

// Points the source at the file that the settings name, if it is there.
void FindFile(const std::string& model_file, ModelSource& source, std::vector<std::string>& notes) {
  if (source.folder.empty()) return;
  std::error_code ignored;
  if (!model_file.empty() && fs::exists(source.folder / model_file, ignored)) {
    if (source.file.empty()) source.problem = absl::OkStatus();  // It was that file's name.
    source.file = source.folder / model_file;
  } else if (!model_file.empty() && !source.file.empty()) {
    notes.push_back(absl::StrCat("model ", Quote(source.name), " version ", source.version,
                                 " has no ", Quote(model_file),
                                 ", which config.pbtxt names, so model.onnx is used"));
  }
  // Triton keeps a model of several files in a folder with the model file's name.
  if (fs::is_directory(source.file, ignored)) source.file /= kModelFile;
}

std::vector<ModelSource> Pinned(const std::set<int64_t>& pins, const std::string& name,
                                const std::vector<ModelSource>& versions) {
  std::vector<ModelSource> pinned;
  for (const int64_t number : std::views::reverse(pins)) {
    const std::string version = absl::StrCat(number);
    const auto found = std::ranges::find(versions, version, &ModelSource::version);
    const ModelSource missing{
        .name = name,
        .version = version,
        .problem = Invalid("the settings pin it, but it has no folder with a model in it")};
    pinned.push_back(found != versions.end() ? *found : missing);
  }
  return pinned;
}

}  // namespace

Choice ChooseVersions(const FoundModel& model, const absl::StatusOr<SettingsText>& text,
                      std::vector<std::string>& notes, bool follow_pins) {
  Choice choice{.optional = model.optional};
  const absl::StatusOr<Settings> settings =
      text.ok() ? ParseSettingsFiles(*text, {}) : text.status();
  if (!settings.ok()) {
    const std::string version = model.versions.empty() ? "1" : model.versions.front().version;
    choice.candidates = {{.name = model.name, .version = version, .problem = settings.status()}};
    return choice;
  }
  for (ModelSource source : model.versions) {
    FindFile(settings->model_file, source, notes);
    source.settings = *text;
    if (!source.file.empty() || !source.problem.ok()) {
      choice.candidates.push_back(std::move(source));
    } else {
      notes.push_back(absl::StrCat("ignoring ", Quote(model.name + "/" + source.version),
                                   ": it has no model.onnx"));
    }
  }
  if (choice.candidates.empty()) return choice;
  choice.written = FileStamp::Of(choice.candidates.back().file).value_or(FileStamp{}).modified;
  choice.pinned = follow_pins && !settings->pinned_versions.empty();
  if (choice.pinned)
    choice.candidates = Pinned(settings->pinned_versions, model.name, choice.candidates);
  choice.count =
      choice.pinned ? std::ssize(choice.candidates) : settings->newest_versions.value_or(1);
  return choice;
}

}  // namespace fenc

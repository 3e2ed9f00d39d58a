#include "server/models/scan.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <system_error>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModelFile = "model.onnx";

// Skips editors' hidden files, a ConfigMap's "..data" folders and a volume's "lost+found".
absl::StatusOr<std::vector<fs::path>> List(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    if (!name.starts_with('.') && name != "lost+found") paths.push_back(it->path());
  }
  if (error) return Invalid("cannot list it: ", error.message());
  std::ranges::sort(paths);
  return paths;
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool IsOnnxFile(const fs::path& path) {
  return absl::EqualsIgnoreCase(path.extension().string(), ".onnx") && !IsFolder(path);
}

bool IsVersion(const std::string& name) {
  return name.size() < 19 && name[0] != '0' && std::ranges::all_of(name, absl::ascii_isdigit);
}

bool LooksLikeSettings(const fs::path& path) {
  return absl::StartsWithIgnoreCase(path.filename().string(), "fenc.y");
}

// Settings that went unread would change answers silently, so a stray file is an error.
absl::Status CheckNoSettingsIn(const fs::path& folder, const std::string& model) {
  for (const fs::path& path : List(folder).value_or(std::vector<fs::path>{})) {
    if (!LooksLikeSettings(path)) continue;
    return Invalid(Quote(path.filename().string()), " is beside the model's file; it belongs at ",
                   Quote(model + "/fenc.yaml"));
  }
  return absl::OkStatus();
}

FoundModel FromFile(const fs::path& file) {
  const fs::path parent = file.has_parent_path() ? file.parent_path() : ".";
  return {{{.name = file.stem(),
            .file = file,
            .folder = parent / file.stem(),
            .problem = CheckNoSettingsIn(parent, file.stem())}}};
}

FoundModel FromVersionFolders(ModelSource source,
                              const std::set<int64_t, std::greater<>>& numbers) {
  FoundModel model;
  for (const int64_t number : numbers) {
    source.version = absl::StrCat(number);
    source.file = source.folder / source.version / kModelFile;
    source.problem = CheckNoSettingsIn(source.folder / source.version, source.name);
    model.versions.push_back(source);
  }
  return model;
}

// Nothing, for a folder with no sign of a model in it.
std::optional<FoundModel> FromFolder(const fs::path& folder, std::vector<std::string>& notes) {
  ModelSource source{.name = folder.filename(), .folder = folder};
  const auto note = [&](const fs::path& path, const char* why) {
    notes.push_back(
        absl::StrCat("ignoring ", Quote((source.name / path.filename()).string()), ": ", why));
  };
  const absl::StatusOr<std::vector<fs::path>> paths = List(folder);
  if (!paths.ok()) {
    // It is not gone, so a version that is serving must stay.
    source.problem = paths.status();
    return FoundModel{{source}};
  }
  std::set<int64_t, std::greater<>> numbers;
  std::vector<fs::path> loose_files;
  for (const fs::path& path : *paths) {
    const std::string name = path.filename();
    if (IsFolder(path) && IsVersion(name)) {
      numbers.insert(std::stoll(name));
    } else if (IsFolder(path)) {
      note(path, "a version is a positive number with no leading zero");
    } else if (IsOnnxFile(path)) {
      loose_files.push_back(path);
    } else if (name == "config.pbtxt") {
      note(path, "fenc takes everything from the model and fenc.yaml");
    } else if (name != "fenc.yaml" && LooksLikeSettings(path)) {
      note(path, "settings are read from fenc.yaml");
    }
  }
  if (!numbers.empty()) {
    for (const fs::path& path : loose_files) note(path, "the model has version folders");
    return FromVersionFolders(source, numbers);
  }
  if (std::ranges::count(loose_files, folder / kModelFile) > 0) {
    source.file = folder / kModelFile;
  } else if (!loose_files.empty()) {
    source.problem =
        Invalid("found ", Quote(loose_files[0].filename().string()), "; move it to 1/model.onnx");
  } else {
    return std::nullopt;
  }
  return FoundModel{{source}};
}

// Whether the path is a version's folder, which makes its parent a model and no repository.
bool IsVersionFolder(const fs::path& path) {
  std::error_code ignored;
  return IsVersion(path.filename()) && fs::exists(path / kModelFile, ignored);
}

}  // namespace

absl::StatusOr<Scan> ScanRepository(const fs::path& root, std::optional<bool> is_one_model) {
  std::error_code ignored;
  if (IsOnnxFile(root) && fs::exists(root, ignored)) return Scan{{FromFile(root)}};
  const absl::StatusOr<std::vector<fs::path>> paths = List(root);
  if (!paths.ok()) return Annotate(paths.status(), "model repository ", Quote(root.string()));

  Scan scan;
  std::map<std::string, FoundModel> models;
  if (!is_one_model) is_one_model = std::ranges::any_of(*paths, IsVersionFolder);
  for (const fs::path& path : *is_one_model ? std::vector{fs::canonical(root, ignored)} : *paths) {
    std::optional<FoundModel> source;
    if (IsOnnxFile(path)) source = FromFile(path);
    if (IsFolder(path)) source = FromFolder(path, scan.notes);
    if (!source) continue;
    if (!IsUtf8(source->name())) {
      scan.notes.push_back(absl::StrCat("ignoring ", Quote(source->name()), ": it is not UTF-8"));
    } else if (const auto [found, added] = models.emplace(source->name(), *source); !added) {
      for (ModelSource& version : found->second.versions) {
        version.problem = Invalid("the repository holds it twice, also as ",
                                  Quote(path.filename().string()), "; keep one");
      }
    }
  }
  for (auto& [name, source] : models) scan.models.push_back(std::move(source));
  if (!scan.models.empty()) scan.is_one_model = is_one_model;
  return scan;
}

}  // namespace fenc

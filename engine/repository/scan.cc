#include "engine/repository/scan.h"

#include <algorithm>
#include <functional>
#include <map>
#include <system_error>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "base/open_file.h"
#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<fs::path>;
using Notes = std::vector<std::string>;

// Skips editors' hidden files, a ConfigMap's "..data" folders and a volume's "lost+found".
absl::StatusOr<Paths> List(const fs::path& folder) {
  Paths paths;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    if (!name.starts_with('.') && name != "lost+found") paths.push_back(it->path());
  }
  if (error) return FileError(error.value(), "cannot list it");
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

bool IsVersionFolder(const fs::path& path) {
  const std::string name = path.filename();
  return name.size() < 19 && name[0] != '0' && std::ranges::all_of(name, absl::ascii_isdigit) &&
         IsFolder(path);
}

bool Has(const Paths& paths, const char* name) {
  return std::ranges::any_of(paths, [&](const fs::path& path) { return path.filename() == name; });
}

// Backups, such as fenc.yaml.bak, look like settings but are not. Notepad adds ".txt".
bool LooksLikeSettings(const fs::path& path) {
  return absl::StartsWithIgnoreCase(path.filename().string(), "fenc.y");
}
bool IsSettings(const fs::path& path) {
  std::string name = absl::AsciiStrToLower(path.filename().string());
  if (name.ends_with(".txt")) name = fs::path(name).stem();
  return name == kSettingsFile || name == "fenc.yml";
}

void Ignore(const std::string& model, const fs::path& path, const char* why, Notes& notes) {
  notes.push_back(absl::StrCat("ignoring ", Quote((model / path.filename()).string()), ": ", why));
}

// Settings that went unread would change answers silently, so a stray file is an error.
absl::Status CheckNoSettingsIn(const Paths& paths, const std::string& model) {
  const auto stray = std::ranges::find_if(paths, LooksLikeSettings);
  if (stray == paths.end()) return absl::OkStatus();
  return Invalid(Quote(stray->filename().string()), " is beside the model's file; it belongs at ",
                 Quote(model + "/fenc.yaml"));
}

// `paths` are those of the model's folder.
void FindSettings(const Paths& paths, FoundModel& model, Notes& notes) {
  model.has_triton_config = Has(paths, kTritonConfigFile);
  if (Has(paths, kSettingsFile)) model.settings_file = kSettingsFile;
  for (const fs::path& path : paths) {
    if (!LooksLikeSettings(path) || path.filename() == kSettingsFile) continue;
    if (!IsSettings(path) || model.settings_file == kSettingsFile) {
      Ignore(model.name, path, "settings are read from fenc.yaml", notes);
    } else if (model.settings_file.empty()) {
      model.settings_file = path.filename();
    } else {
      model.problem = Invalid("it has settings in both ", Quote(model.settings_file), " and ",
                              Quote(path.filename().string()), "; keep one");
    }
  }
}

void FindSettingsIn(const fs::path& folder, FoundModel& model, Notes& notes) {
  model.folder = folder;
  if (!IsFolder(folder)) return;
  const absl::StatusOr<Paths> paths = List(folder);
  model.problem = paths.status();
  if (paths.ok()) FindSettings(*paths, model, notes);
}

// `beside` lists the file's folder.
FoundModel FromFile(const fs::path& file, const Paths& beside, Notes& notes) {
  FoundModel model{.name = file.stem()};
  model.versions.push_back(
      {.name = model.name, .file = file, .problem = CheckNoSettingsIn(beside, model.name)});
  FindSettingsIn(file.parent_path() / file.stem(), model, notes);
  return model;
}

// The version whose file should be among `paths`.
ModelSource FromListing(ModelSource source, const Paths& paths) {
  if (Has(paths, kModelFile)) {
    source.file = source.folder / kModelFile;
  } else if (const auto other = std::ranges::find_if(paths, IsOnnxFile); other != paths.end()) {
    source.problem = Invalid("found ", Quote(other->filename().string()), "; move it to ",
                             source.version, "/model.onnx");
  }
  return source;
}

ModelSource FromVersionFolder(const std::string& name, const fs::path& folder) {
  ModelSource source{.name = name, .version = folder.filename(), .folder = folder};
  const absl::StatusOr<Paths> paths = List(folder);
  source.problem = paths.status();
  if (!paths.ok()) return source;
  source = FromListing(source, *paths);
  if (!source.file.empty()) source.problem = CheckNoSettingsIn(*paths, name);
  return source;
}

bool HasFiles(const ModelSource& source) { return !source.file.empty() || !source.problem.ok(); }

FoundModel FromFolder(const std::string& name, const fs::path& folder, Notes& notes) {
  FoundModel model{.name = name, .folder = folder};
  const absl::StatusOr<Paths> paths = List(folder);
  model.problem = paths.status();
  if (!paths.ok()) return model;
  FindSettings(*paths, model, notes);
  for (const fs::path& path : *paths) {
    if (IsVersionFolder(path)) {
      model.versions.push_back(FromVersionFolder(name, path));
    } else if (IsFolder(path)) {
      Ignore(name, path, "a version is a positive number with no leading zero", notes);
    }
  }
  if (std::ranges::any_of(model.versions, HasFiles)) {
    for (const fs::path& path : *paths) {
      if (IsOnnxFile(path)) Ignore(name, path, "the model has version folders", notes);
    }
  } else if (const ModelSource flat = FromListing({.name = name, .folder = folder}, *paths);
             HasFiles(flat)) {
    model.versions = {flat};
  }
  std::ranges::sort(model.versions, std::greater{},
                    [](const ModelSource& source) { return std::stoll(source.version); });
  return model;
}

// The last part of the path as it was given, and not of a link's target.
std::string NameOfRoot(const fs::path& root) {
  std::error_code ignored;
  const fs::path path = fs::absolute(root, ignored).lexically_normal();
  const std::string name = (path.has_filename() ? path : path.parent_path()).filename();
  return !name.empty() && IsUtf8(name) ? name : "model";
}

using ModelsByName = std::map<std::string, FoundModel>;

// Reads each entry of the root as a model, apart from model.onnx.
ModelsByName FromEntries(const Paths& paths, Notes& notes) {
  ModelsByName models;
  Paths stray_settings;
  std::ranges::copy_if(paths, std::back_inserter(stray_settings), LooksLikeSettings);
  for (const fs::path& path : paths) {
    FoundModel model;
    if (IsOnnxFile(path) && path.filename() != kModelFile)
      model = FromFile(path, stray_settings, notes);
    if (IsFolder(path)) model = FromFolder(path.filename(), path, notes);
    if (model.versions.empty() && model.problem.ok()) continue;
    if (!IsUtf8(model.name)) {
      notes.push_back(absl::StrCat("ignoring ", Quote(model.name), ": it is not UTF-8"));
    } else if (const auto [found, added] = models.emplace(model.name, model); added) {
      continue;
    } else if (std::ranges::none_of(found->second.versions, HasFiles)) {
      found->second = model;
    } else {
      for (ModelSource& version : found->second.versions) {
        version.problem = Invalid("the repository holds it twice, also as ",
                                  Quote(path.filename().string()), "; keep one");
      }
    }
  }
  return models;
}

// N/model.onnx is a version of the root, or a model called N. Both readings are served, unless the
// root has settings of its own or nothing else. It is then one model, and the result is true.
bool AddVersionedRoot(const fs::path& root, ModelsByName& entries, Scan& scan) {
  Notes notes;
  const FoundModel own = FromFolder(NameOfRoot(root), root, notes);
  const auto is_version = [&](const ModelSource& source) {
    return source.folder != root &&
           (own.has_triton_config ? HasFiles(source) : !source.file.empty());
  };
  if (std::ranges::none_of(own.versions, is_version)) return false;
  bool has_others = false;
  bool name_is_taken = false;
  for (const auto& [name, model] : entries) {
    for (const ModelSource& source : model.versions) {
      if (source.file.empty()) continue;
      const bool in_version_folder = !source.folder.empty() && source.folder != model.folder;
      if (!in_version_folder && IsVersionFolder(root / name)) continue;
      has_others = true;
      // A loose NAME.onnx does not take it, as it does not in any other model's folder.
      name_is_taken |= name == own.name && !source.folder.empty();
    }
  }
  const bool is_one_model = !has_others || own.has_triton_config || !own.settings_file.empty();
  if (is_one_model) {
    entries.clear();
    scan.notes = notes;
  } else if (name_is_taken) {
    return false;
  } else if (entries.contains(own.name)) {
    Ignore(own.name, own.name + ".onnx", "the model has version folders", scan.notes);
  }
  for (auto& [name, model] : entries) model.optional = true;
  entries[own.name] = own;
  scan.versioned_root = own.name;
  return is_one_model;
}

void AddFlatRoot(const fs::path& root, const Paths& paths, ModelsByName& entries, Scan& scan) {
  const std::string name = entries.contains(NameOfRoot(root)) ? "model" : NameOfRoot(root);
  FoundModel own{.name = name, .folder = root, .optional = !scan.versioned_root.empty()};
  own.versions.push_back({.name = name, .file = root / kModelFile, .folder = root});
  FindSettings(paths, own, scan.notes);
  if (own.settings_file.empty() && IsFolder(root / "model") && !entries.contains("model"))
    FindSettingsIn(root / "model", own, scan.notes);
  if (entries.emplace(name, own).second) scan.flat_root = name;
}

}  // namespace

absl::StatusOr<Scan> ScanRepository(const fs::path& root) {
  Scan scan;
  std::error_code ignored;
  if (IsOnnxFile(root) && fs::exists(root, ignored)) {
    const Paths beside = List(root.has_parent_path() ? root.parent_path() : ".").value_or(Paths{});
    scan.models.push_back(FromFile(root, beside, scan.notes));
    return scan;
  }
  const absl::StatusOr<Paths> paths = List(root);
  if (!paths.ok()) return Annotate(paths.status(), "model repository ", Quote(root.string()));

  ModelsByName models = FromEntries(*paths, scan.notes);
  const bool is_one_model =
      std::ranges::any_of(*paths, IsVersionFolder) && AddVersionedRoot(root, models, scan);
  if (!is_one_model && Has(*paths, kModelFile) && !IsFolder(root / kModelFile))
    AddFlatRoot(root, *paths, models, scan);
  for (auto& [name, model] : models) scan.models.push_back(std::move(model));
  return scan;
}

absl::StatusOr<NamedModel> FindModel(const fs::path& path) {
  std::error_code error;
  fs::path folder = fs::absolute(path, error).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  if (!fs::exists(folder, error) && !error)
    return absl::NotFoundError("there is no such file or folder");
  const fs::path file = IsFolder(folder) ? "" : std::exchange(folder, folder.parent_path());
  FENC_ASSIGN_OR_RETURN(const Paths paths, List(folder));
  Notes notes;
  // A model may have a number for its name. It then has versions or settings of its own.
  const bool is_version = IsVersionFolder(folder) && std::ranges::none_of(paths, IsVersionFolder) &&
                          std::ranges::none_of(paths, IsSettings);
  FoundModel model{.name = folder.filename()};
  if (is_version) {
    model.name = folder.parent_path().filename();
    FindSettingsIn(folder.parent_path(), model, notes);
    model.versions = {FromVersionFolder(model.name, folder)};
  } else if (file.empty()) {
    return NamedModel{FromFolder(model.name, folder, notes)};
  } else if (file.filename() == kModelFile) {
    FindSettingsIn(folder, model, notes);
    if (model.settings_file.empty() && IsFolder(folder / "model"))
      FindSettingsIn(folder / "model", model, notes);
    model.versions = {{.name = model.name}};
  } else {
    return NamedModel{FromFile(file, paths, notes), true};
  }
  if (!file.empty())
    model.versions = {{.name = model.name, .version = model.versions[0].version, .file = file}};
  return NamedModel{model, true};
}

}  // namespace fenc

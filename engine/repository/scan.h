// Finds the models in a repository, without opening them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace fenc {

inline constexpr const char* kModelFile = "model.onnx";
inline constexpr const char* kSettingsFile = "fenc.yaml";
inline constexpr const char* kTritonConfigFile = "config.pbtxt";

// What a model's settings files hold. A file that is not there holds nothing.
struct SettingsText {
  bool operator==(const SettingsText&) const = default;

  std::string yaml;
  std::string triton;
};

// One version of a model.
struct ModelSource {
  bool operator==(const ModelSource&) const = default;

  std::string name;
  std::string version = "1";
  std::filesystem::path file;    // Empty if `folder` has no model.onnx.
  std::filesystem::path folder;  // Where config.pbtxt may name another file. Empty for NAME.onnx.
  absl::Status problem;          // Why the files do not make one model.
  SettingsText settings;         // Filled in when versions are chosen.
};

struct FoundModel {
  std::string name;
  std::filesystem::path folder;  // Where its settings are. It need not exist.
  std::string settings_file;     // As it is spelled there. Empty if there is none.
  bool has_triton_config = false;
  std::vector<ModelSource> versions;  // The newest first.
  absl::Status problem;               // Why its versions or settings are not known.
  // It is found by only one of two readings of the layout, so it may be no model at all.
  bool optional = false;
};

struct Scan {
  std::vector<FoundModel> models;  // By name.
  std::vector<std::string> notes;  // About what was passed over.
  // The model that the root's own version folders make, if they make one. Its version N also
  // answers to the name "N", as N/model.onnx would in a repository.
  std::string versioned_root;
  // The model that the root's own model.onnx makes. It is also NAME.onnx, so it answers to "model".
  std::string flat_root;
};

// `root` holds NAME/VERSION/model.onnx, NAME/model.onnx or NAME.onnx; or it is one model's folder
// or one .onnx file.
absl::StatusOr<Scan> ScanRepository(const std::filesystem::path& root);

struct NamedModel {
  FoundModel model;
  bool is_one_version = false;  // The path chose it, whatever the settings pin.
};

// `path` is one model's folder, one of its version folders, or an ONNX file.
absl::StatusOr<NamedModel> FindModel(const std::filesystem::path& path);

}  // namespace fenc

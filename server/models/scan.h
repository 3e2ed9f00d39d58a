// Finds the models in a repository, without opening them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace fenc {

// One version of a model.
struct ModelSource {
  bool operator==(const ModelSource&) const = default;

  std::string name;
  std::string version = "1";
  std::filesystem::path file;
  std::filesystem::path folder;  // Where its settings would be. It need not exist.
  absl::Status problem;          // Why the files do not make one model.
};

struct FoundModel {
  const std::string& name() const { return versions.front().name; }

  std::vector<ModelSource> versions;  // The newest first, and never empty.
};

struct Scan {
  std::vector<FoundModel> models;    // By name.
  std::vector<std::string> notes;    // About what was passed over.
  std::optional<bool> is_one_model;  // Whether the root is a model's folder, if it has any model.
};

// `root` holds NAME/VERSION/model.onnx, NAME/model.onnx or NAME.onnx; or it is one model's folder
// or one .onnx file. `is_one_model` is what an earlier scan found, so that a stray folder cannot
// change it.
absl::StatusOr<Scan> ScanRepository(const std::filesystem::path& root,
                                    std::optional<bool> is_one_model = std::nullopt);

}  // namespace fenc

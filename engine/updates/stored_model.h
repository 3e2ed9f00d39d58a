// A model's files and its updates as they are on the disk, for those who write to them.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include <absl/status/statusor.h>

#include "engine/updates/log.h"

namespace fenc {

struct StoredModel {
  // Reads the whole model, and folds its updates into `graph`. A gap or a bad update is an error.
  static absl::StatusOr<StoredModel> Read(const std::filesystem::path& file);

  ModelFiles files;
  Graph graph;
  UpdateLog log;
  UpdateLog::News news;
  std::map<std::string, int64_t> highest_values;  // See FoldedUpdates.
};

// Rewrites the ONNX file with the updates in it, and removes their files. Writers may go on
// meanwhile, and a kill at any moment changes no answer. It also gives all external data a
// checksum. Unless it `waits`, it does nothing while another compaction runs.
absl::Status Compact(const std::filesystem::path& file, bool waits = true);

// Removes the external data that fenc wrote for this model's tables, but for the files that are
// `used`, and those that another ONNX file beside it names, as a backup does.
void RemoveOldTableData(const std::filesystem::path& model_file, const std::set<std::string>& used);
std::string NewTableDataName(const std::filesystem::path& model_file);

}  // namespace fenc

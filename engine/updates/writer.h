// Writes updates to a model's folder, from which servers take them. Any number of processes may
// write at once.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/updates/log.h"

namespace fenc {

class UpdateWriter {
 public:
  // `path` is as for Engine::Load. It reads the ONNX file, but no large external data.
  static absl::StatusOr<UpdateWriter> Open(const std::filesystem::path& path);

  const std::filesystem::path& model_file() const { return log_.model_file(); }
  const std::vector<UpdatableTable>& tables() const { return log_.tables(); }

  // Gives the update's number once it is on the disk. With `after`, it is ABORTED unless that is
  // the id of the model's last update.
  absl::StatusOr<int64_t> Write(std::vector<TableChanges> changes,
                                const std::optional<std::string>& after = {});

  // After Write: folds the updates into the model if they have grown many or large.
  absl::Status CompactIfDue() const;

 private:
  absl::Status Reopen(const std::filesystem::path& file);
  absl::Status Check(const std::vector<TableChanges>& changes) const;
  // Nothing if the model or the log has changed under it.
  absl::StatusOr<std::optional<int64_t>> TryToWrite(Delta& delta,
                                                    const std::optional<std::string>& after);

  ModelFiles files_;
  UpdateLog log_;
  int64_t pending_bytes_ = 0;  // Of the updates that log_ has read.
  int64_t written_bytes_ = 0;  // Of the last one written, which it has not.
};

}  // namespace fenc

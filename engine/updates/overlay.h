// Makes updates to a loaded model without touching its indexes. Each changed table gets one delta
// with all its changes since the load, and the model gets a new Snapshot.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "engine/model.h"
#include "engine/runtime/snapshot.h"
#include "engine/updates/tables.h"

namespace fenc {

// For one thread at a time. Calls may run on the model meanwhile.
class Overlay {
 public:
  // `tables` are as the model was built with them.
  Overlay(Model model, std::vector<UpdatableTable> tables);

  // False if the plan itself depends on what they change, so that only a new load gives their
  // answers: a table that became a constant or went to ONNX Runtime, or a key for missing values.
  bool CanTake(const TableChanges& changes) const;

  // Publishes them all at once, or fails and changes nothing.
  absl::Status Take(std::span<const TableChanges* const> changes, int64_t update);

  // Frees the snapshots that no job holds any more, so that a job's thread need not.
  void Tidy();

  int64_t bytes() const;  // Of the changes that it holds.

 private:
  struct Changed {
    TableChanges net;
    std::map<const Program*, TableView> views;
    std::vector<std::shared_ptr<const void>> memory;
  };

  absl::StatusOr<Changed> Build(const UpdatableTable& table,
                                std::span<const TableChanges* const> changes) const;
  absl::StatusOr<Snapshot> SnapshotOf(
      const std::map<std::string, std::shared_ptr<const Changed>>& changed) const;

  Model model_;
  std::vector<UpdatableTable> tables_;
  std::vector<const Program*> programs_;
  std::map<std::string, std::shared_ptr<const Changed>> changed_;
  std::vector<std::shared_ptr<const Snapshot>> published_;
};

}  // namespace fenc

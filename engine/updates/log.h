// A model's updates: numbered delta files beside its ONNX file, each of which names the one before.
//
//   model.onnx                              its lineage is 5c1d09e2000004d7
//   model.5c1d09e2000004d7.00000001.delta
//   model.5c1d09e2000004d7.00000002.delta
//
// Compaction folds them into the ONNX file, whose metadata then has the lineage and their last
// number.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/onnx/model_files.h"
#include "engine/updates/delta_file.h"
#include "engine/updates/tables.h"

namespace fenc {

// Whoever changes a folder's models or updates holds a FileLock on this file in it.
inline constexpr char kWritersLock[] = ".fenc-table.lock";

struct DeltaName {
  std::filesystem::path path;
  std::string lineage;
  int64_t number = 0;
};

// Of every lineage, in no order.
absl::StatusOr<std::vector<DeltaName>> ListDeltas(const std::filesystem::path& model_file);

// What a compacted model's metadata says of the updates that are in it.
struct FoldedUpdates {
  static absl::StatusOr<FoldedUpdates> Parse(const std::string& json);
  std::string ToJson() const;

  UpdatePosition position;
  // For each table of integers: the highest value that it has ever had.
  std::map<std::string, int64_t> highest_values;
};

// Reads a model's updates in order. Errors name no folder, because they reach clients.
class UpdateLog {
 public:
  struct News {
    // Of all the deltas, in order.
    std::vector<const TableChanges*> changes() const;

    std::vector<Delta> deltas;
    absl::Status trouble;        // A gap or a bad file, at which the reading stopped.
    bool has_diverged = false;   // That file is good, but follows another update than the last.
    bool was_cut_short = false;  // By the limit on bytes.
    int64_t bytes = 0;
    int64_t of_other_lineages = 0;  // Files.
  };

  // At the position of the ONNX file itself. `graph` was read from it, through `files`.
  static absl::StatusOr<UpdateLog> Of(const std::filesystem::path& model_file, const Graph& graph,
                                      const ModelFiles& files);

  // Moves on past each update that it gives.
  News ReadOn(int64_t max_bytes = INT64_MAX);

  // Makes the changes to the graph that this was made from.
  absl::Status Fold(const News& news, Graph& graph);

  absl::StatusOr<Delta> Read(int64_t number) const;
  std::filesystem::path PathOf(int64_t number) const;
  // Those that have been read, and are not in the ONNX file.
  std::vector<std::filesystem::path> PathsRead() const;

  const std::filesystem::path& model_file() const { return model_file_; }
  const std::optional<FileStamp>& model_stamp() const { return model_stamp_; }
  const FoldedUpdates& folded() const { return folded_; }
  const UpdatePosition& position() const { return position_; }
  const std::vector<UpdatableTable>& tables() const { return tables_; }

 private:
  std::filesystem::path model_file_;
  std::optional<FileStamp> model_stamp_;
  FoldedUpdates folded_;
  UpdatePosition position_;
  std::vector<UpdatableTable> tables_;
};

}  // namespace fenc

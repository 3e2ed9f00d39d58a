// A plan that is ready to run: its tables are on their devices, one copy each.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "engine/plan/binding.h"
#include "engine/runtime/backend.h"
#include "engine/runtime/snapshot.h"

namespace fenc {

// Safe for any number of threads.
class Program {
 public:
  // A table that goes to the GPU keeps no host copy here. `latest` must outlive the program.
  static absl::StatusOr<std::unique_ptr<Program>> Create(PlannedModel planned,
                                                         const Backends& backends,
                                                         const LatestSnapshot* latest = nullptr);

  const Plan& plan() const { return plan_; }
  const TableViews& loaded_tables() const { return tables_; }
  // Null until its tables have been updated.
  std::shared_ptr<const Snapshot> snapshot() const {
    return latest_ != nullptr ? latest_->Get() : nullptr;
  }
  void* constant(ValueId id, Device device) const {
    return device == Device::kCpu ? plan_.values[id].constant->data() : gpu_constants_[id];
  }

  // For one of plan.image_maps. It holds the constants, and the ImageMap the bindings.
  const Program& body(int image_map) const { return *bodies_[image_map]; }

  // Recent bindings are cached. A binding must not outlive its program.
  absl::StatusOr<std::shared_ptr<const Binding>> Bind(const Signature& signature,
                                                      int64_t max_bytes = INT64_MAX) const;

 private:
  struct Cached {
    std::shared_ptr<const Binding> binding;
    int64_t bytes = 0;
    uint64_t last_use = 0;
  };

  explicit Program(Plan plan) : plan_(std::move(plan)) {}

  absl::StatusOr<std::byte*> Keep(const HostBuffer& data, Backend& backend);
  absl::Status UploadTables(const std::vector<Index>& indexes, const Backends& backends);
  absl::Status UploadConstants(Backend& gpu);

  const Plan plan_;
  TableViews tables_;
  const LatestSnapshot* latest_ = nullptr;
  std::vector<void*> gpu_constants_;  // By value.
  std::vector<DeviceMemory> memory_;
  std::vector<std::unique_ptr<Program>> bodies_;

  mutable std::mutex mutex_;
  mutable int64_t binding_bytes_ = 0;
  mutable uint64_t uses_ = 0;
  mutable absl::flat_hash_map<Signature, Cached> bindings_;
};

}  // namespace fenc

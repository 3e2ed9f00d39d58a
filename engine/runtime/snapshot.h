// A model's tables as they are after one update. A job holds one snapshot from start to finish, and
// so sees all of an update or none.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/device.h"
#include "kernels/core/table_view.h"

namespace fenc {

class Program;

// One for each of a plan's tables.
struct TableViews {
  const TableView* on(Device device) const {
    return device == Device::kCpu ? views.data() : on_gpu;
  }

  std::vector<TableView> views;
  const TableView* on_gpu = nullptr;  // A copy of them, if the plan uses the GPU.
};

struct Snapshot {
  int64_t update = 0;
  std::map<const Program*, TableViews> tables;
  std::vector<std::shared_ptr<const void>>
      memory;  // Of the deltas, and of the text that they give.
};

// Shared by a model's programs, so that they all change at one instant. Safe for any number of
// threads.
class LatestSnapshot {
 public:
  // Null while the tables are as they were loaded, and that costs no lock.
  std::shared_ptr<const Snapshot> Get() const {
    if (!is_set_) return nullptr;
    const std::lock_guard lock(mutex_);
    return snapshot_;
  }

  void Set(std::shared_ptr<const Snapshot> snapshot) {
    const std::lock_guard lock(mutex_);
    snapshot_.swap(snapshot);
    is_set_ = true;
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::atomic<bool> is_set_ = false;
};

}  // namespace fenc

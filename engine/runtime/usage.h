// What a back end can tell of its own use, for metrics.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace fenc {

struct PoolUsage {
  int64_t size_bytes = 0;
  int64_t used_bytes = 0;
  int64_t exhaustions = 0;  // Loans that had to wait for room, or went without.
};

struct GpuUsage {
  // Of the whole device, with other processes' share.
  int64_t total_bytes = 0;
  int64_t used_bytes = 0;
  PoolUsage pool;
  PoolUsage pinned_pool;
  // The time in which the back end had any work queued or running.
  std::chrono::duration<double> busy{};
  bool uses_jpeg_hardware = false;
};

struct ImageFileCounts {
  std::atomic<int64_t> decoded = 0;
  // Files that were meant for this device's decoder, and that the CPU decoded in its place.
  std::atomic<int64_t> passed_on = 0;
};

}  // namespace fenc

#include "base/container_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>
#include <vector>

#include <absl/strings/str_split.h>

#include "base/checked.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMembership = "/proc/self/cgroup";
constexpr const char* kMounts = "/sys/fs/cgroup";

// The least that read(folder, is_version_2) gives for the process's group and its ancestors.
template <typename Read>
std::optional<int64_t> TightestLimit(const fs::path& membership, const fs::path& mounts,
                                     const std::string& controller, Read&& read) {
  std::optional<int64_t> least;
  std::ifstream file(membership);
  for (std::string line; std::getline(file, line);) {
    // Such as "0::/pod/app" or "3:cpu,cpuacct:/pod/app".
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    const std::vector<std::string> controllers = absl::StrSplit(fields.at(1), ',');
    const bool is_version_2 = fields[1].empty();
    if (!is_version_2 && std::ranges::count(controllers, controller) == 0) continue;
    // A container may see its own group at the root, whatever the line says.
    for (fs::path group = fs::path(fields.at(2)).relative_path();; group = group.parent_path()) {
      // No limit is written as "max" or as -1.
      if (const int64_t limit =
              read(mounts / (is_version_2 ? "" : controller) / group, is_version_2);
          limit > 0)
        least = std::min(limit, least.value_or(limit));
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace

std::optional<int64_t> CpuLimit(const fs::path& membership, const fs::path& mounts) {
  return TightestLimit(membership, mounts, "cpu", [](const fs::path& group, bool is_version_2) {
    int64_t quota = 0;
    int64_t period = 0;
    if (is_version_2) {
      std::ifstream(group / "cpu.max") >> quota >> period;
    } else {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    return quota > 0 && period > 0 ? CeilDiv(quota, period) : 0;
  });
}

std::optional<int64_t> MemoryLimit(const fs::path& membership, const fs::path& mounts) {
  return TightestLimit(membership, mounts, "memory", [](const fs::path& group, bool is_version_2) {
    int64_t bytes = 0;
    std::ifstream(group / (is_version_2 ? "memory.max" : "memory.limit_in_bytes")) >> bytes;
    return bytes;
  });
}

int64_t AvailableMemory() {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(physical, MemoryLimit(kMembership, kMounts).value_or(physical));
}

int AvailableCores() {
  static const int cores = [] {
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    return std::clamp(CPU_COUNT(&allowed), 1,
                      static_cast<int>(CpuLimit(kMembership, kMounts).value_or(INT_MAX)));
  }();
  return cores;
}

}  // namespace fenc

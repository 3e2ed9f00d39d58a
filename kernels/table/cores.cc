#include "kernels/table/cores.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>
#include <vector>

#include <absl/strings/str_split.h>

#include "kernels/core/checked.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;

// No limit is written as "max" or as -1.
std::optional<int> LimitOf(const fs::path& group, bool is_version_2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (is_version_2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(CeilDiv(quota, period));
}

}  // namespace

std::optional<int> CpuLimit(const fs::path& membership, const fs::path& mounts) {
  std::optional<int> least;
  std::ifstream file(membership);
  for (std::string line; std::getline(file, line);) {
    // Such as "0::/pod/app" or "3:cpu,cpuacct:/pod/app".
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    const std::vector<std::string> controllers = absl::StrSplit(fields.at(1), ',');
    const bool is_version_2 = fields[1].empty();
    if (!is_version_2 && std::ranges::count(controllers, "cpu") == 0) continue;
    // A container may see its own group at the root, whatever the line says.
    for (fs::path group = fs::path(fields.at(2)).relative_path();; group = group.parent_path()) {
      if (const auto limit = LimitOf(mounts / (is_version_2 ? "" : "cpu") / group, is_version_2))
        least = std::min(*limit, least.value_or(INT_MAX));
      if (group.empty()) break;
    }
  }
  return least;
}

int AvailableCores() {
  static const int cores = [] {
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    return std::clamp(CPU_COUNT(&allowed), 1,
                      CpuLimit("/proc/self/cgroup", "/sys/fs/cgroup").value_or(INT_MAX));
  }();
  return cores;
}

}  // namespace fenc

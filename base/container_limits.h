// How much of the machine this process can really use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace fenc {

// The least of its affinity mask and its container's CPU limit.
int AvailableCores();
// The least of the machine's memory and its container's limit, in bytes.
int64_t AvailableMemory();

// The tightest limits on the control group that `membership` (/proc/self/cgroup) names, and on its
// ancestors. Cores are rounded up.
std::optional<int64_t> CpuLimit(const std::filesystem::path& membership,
                                const std::filesystem::path& mounts);
std::optional<int64_t> MemoryLimit(const std::filesystem::path& membership,
                                   const std::filesystem::path& mounts);

}  // namespace fenc

// How many cores this process can really keep busy.
#pragma once

#include <filesystem>
#include <optional>

namespace fenc {

// The least of its affinity mask and its container's CPU limit.
int AvailableCores();

// The tightest limit on the control group that `membership` (/proc/self/cgroup) names, and on its
// ancestors, rounded up to whole cores.
std::optional<int> CpuLimit(const std::filesystem::path& membership,
                            const std::filesystem::path& mounts);

}  // namespace fenc

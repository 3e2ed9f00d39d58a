// Runs a binding's MapImages action: decodes the files, and runs the body on each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <absl/status/status.h>

#include "engine/plan/image_map.h"
#include "engine/runtime/executor.h"

namespace fenc {

// Each file is decoded and finished by one core, while its pixels are in that core's cache.
absl::Status MapImagesOnCpu(const Job& job, const MapImages& action, Executor& executor,
                            std::byte* output);

// The GPU memory that a job needs for this. Files that do not fit in it at once go in several
// waves.
int64_t ArenaBytes(const Job& job, const Backend& gpu);

// The GPU must have no work queued on the arena. The last wave's steps are only queued on return.
absl::Status MapImagesOnGpu(const Job& job, const MapImages& action, Executor& executor,
                            std::span<std::byte> arena, std::byte* output);

}  // namespace fenc

// The names of the protocol's parameters that both a request and its reply may have.
#pragma once

namespace fenc {

// A request sets it to ask for the model's fingerprint, and the reply then has that.
inline constexpr const char* kFingerprint = "fenc.fingerprint";

// With it comes the number of the last update that the tables had. The metadata has that too.
inline constexpr const char* kUpdate = "fenc.update";

// Where a tensor is in shared memory.
inline constexpr const char* kRegionName = "shared_memory_region";
inline constexpr const char* kRegionSize = "shared_memory_byte_size";
inline constexpr const char* kRegionOffset = "shared_memory_offset";

}  // namespace fenc

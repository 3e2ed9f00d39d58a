// Undoes the compression of a request's body.
#pragma once

#include <cstdint>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "base/host_buffer.h"

namespace fenc {

// Whether a Content-Encoding is one that Inflate undoes.
bool IsInflatable(std::string_view encoding);

// kBodyPadding bytes follow the result. `reserve` is asked before they are all allocated.
absl::StatusOr<HostBuffer> Inflate(std::string_view body, int64_t max_request_bytes,
                                   absl::FunctionRef<absl::Status(int64_t bytes)> reserve);

}  // namespace fenc

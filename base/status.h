// Early returns for absl::Status and absl::StatusOr.
#pragma once

#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#define FENC_RETURN_IF_ERROR(...)                                                        \
  do {                                                                                   \
    if (absl::Status fenc_status = (__VA_ARGS__); !fenc_status.ok()) return fenc_status; \
  } while (false)

#define FENC_JOIN_TOKENS(a, b) a##b
#define FENC_JOIN(a, b) FENC_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define FENC_ASSIGN_OR_RETURN(target, ...)                                                        \
  auto FENC_JOIN(fenc_result_, __LINE__) = (__VA_ARGS__);                                         \
  if (!FENC_JOIN(fenc_result_, __LINE__).ok()) return FENC_JOIN(fenc_result_, __LINE__).status(); \
  target = *std::move(FENC_JOIN(fenc_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace fenc {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

// Puts "context: " before an error's message.
template <typename... Parts>
absl::Status Annotate(const absl::Status& status, const Parts&... context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context..., ": ", status.message())};
}

}  // namespace fenc

// Makes errors, and returns early on them.

#ifndef FENC_CLIENT_INTERNAL_ERRORS_H_
#define FENC_CLIENT_INTERNAL_ERRORS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

#define FENC_TRY(...)                                                                 \
  do {                                                                                \
    if (absl::Status try_status = (__VA_ARGS__); !try_status.ok()) return try_status; \
  } while (false)

#define FENC_TRY_PASTE(a, b) a##b
#define FENC_TRY_NAME(line) FENC_TRY_PASTE(try_result_, line)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define FENC_TRY_ASSIGN(target, ...)                                          \
  auto FENC_TRY_NAME(__LINE__) = (__VA_ARGS__);                               \
  if (!FENC_TRY_NAME(__LINE__).ok()) return FENC_TRY_NAME(__LINE__).status(); \
  target = *std::move(FENC_TRY_NAME(__LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace fenc::client {

template <typename... Arguments>
absl::Status Invalid(const absl::FormatSpec<Arguments...>& format, const Arguments&... arguments) {
  return absl::InvalidArgumentError(absl::StrFormat(format, arguments...));
}

}  // namespace fenc::client

#endif  // FENC_CLIENT_INTERNAL_ERRORS_H_

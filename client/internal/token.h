// The bearer token that calls carry. No error here quotes a token, or a file name that may be one.
#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

namespace fenc::client::internal {

absl::Status CheckToken(std::string_view token);

// The first line that is neither blank nor a # comment, so that the server's own file will do.
absl::StatusOr<std::string> ReadToken(const std::string& file);

// Thread-safe.
class Token {
 public:
  // With a `file`, `value` is what it holds now.
  Token(std::string value, std::string file);

  // A file that is being rewritten may be missing or empty, so then the last token stays.
  std::string Current();

 private:
  const std::string file_;
  std::mutex mutex_;
  std::string value_;
  std::chrono::steady_clock::time_point last_read_ = std::chrono::steady_clock::now();
};

}  // namespace fenc::client::internal

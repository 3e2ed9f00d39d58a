// The bearer tokens that calls must present, from a file that may change.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>

#include <absl/status/status.h>

namespace fenc {

// Safe for any number of threads.
class Tokens {
 public:
  // With no file, every call may go on.
  explicit Tokens(std::filesystem::path file) : file_(std::move(file)) {}

  bool required() const { return !file_.empty(); }

  // After a failure, the tokens are as they were. For one thread at a time.
  absl::Status Read();

  // Takes a call's "authorization" metadata.
  absl::Status Check(std::string_view authorization) const;

 private:
  // Only digests are compared, so the time that it takes tells nothing of a token.
  using Digest = std::array<uint8_t, 32>;
  static Digest DigestOf(std::string_view token);

  // Whether the file's last token, which no line end follows, may be the stump of a longer one.
  bool MayBeCut(const std::string& token) const;

  const std::filesystem::path file_;
  std::string text_in_force_;
  std::set<std::string> tokens_ever_read_;
  mutable std::shared_mutex mutex_;
  std::set<Digest> digests_;
};

}  // namespace fenc

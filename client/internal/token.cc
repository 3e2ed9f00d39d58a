#include "client/internal/token.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/internal/errors.h"
#include "client/internal/file_start.h"

namespace fenc::client::internal {
namespace {

// gRPC refuses a call whose metadata passes 8 KiB, with an error that would not name the token.
constexpr size_t kMaxTokenBytes = 7000;
constexpr std::chrono::milliseconds kRereadInterval(250);

}  // namespace

absl::Status CheckToken(absl::string_view token) {
  if (token.size() > kMaxTokenBytes) {
    return Invalid("the token is longer than %d bytes", kMaxTokenBytes);
  }
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
    return Invalid(
        R"(the token must be printable ASCII with no spaces, and no "Bearer" before it)");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadToken(const std::string& file) {
  FENC_TRY_ASSIGN(const std::string contents, ReadFileStart(file, "the token file"));
  if (contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF")) {
    return Invalid("the token file is UTF-16; save it as UTF-8");
  }
  const absl::string_view text = absl::StripPrefix(contents, "\xEF\xBB\xBF");
  for (absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    FENC_TRY(CheckToken(line));
    return std::string(line);
  }
  return Invalid("the token file holds no token");
}

Token::Token(std::string value, std::string file)
    : file_(std::move(file)), value_(std::move(value)) {}

std::string Token::Current() {
  if (file_.empty()) return value_;
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  if (now - last_read_ >= kRereadInterval) {
    last_read_ = now;
    if (absl::StatusOr<std::string> token = ReadToken(file_); token.ok())
      value_ = *std::move(token);
  }
  return value_;
}

}  // namespace fenc::client::internal

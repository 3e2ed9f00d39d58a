#include "client/internal/token.h"

#include <utility>

#include "base/status.h"
#include "base/token_file.h"
#include "client/internal/file_start.h"

namespace fenc::client::internal {
namespace {

// gRPC refuses a call whose metadata passes 8 KiB, with an error that would not name the token.
constexpr size_t kMaxTokenBytes = 7000;
constexpr std::chrono::milliseconds kRereadInterval(250);

}  // namespace

absl::Status CheckToken(std::string_view token) {
  if (token.size() > kMaxTokenBytes) {
    return Invalid("the token is longer than ", kMaxTokenBytes, " bytes");
  }
  if (!IsToken(token)) {
    return Invalid("the token must be printable ASCII with no spaces, and no \"Bearer\" before it");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadToken(const std::string& file) {
  FENC_ASSIGN_OR_RETURN(const std::string contents, ReadFileStart(file, "the token file"));
  if (contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF")) {
    return Invalid("the token file is UTF-16; save it as UTF-8");
  }
  const std::vector<TokenLine> lines = TokenLines(contents);
  if (lines.empty()) return Invalid("the token file holds no token");
  FENC_RETURN_IF_ERROR(CheckToken(lines.front().text));
  return lines.front().text;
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

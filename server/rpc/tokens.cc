#include "server/rpc/tokens.h"

#include <algorithm>
#include <mutex>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <openssl/sha.h>

#include "kernels/core/status_macros.h"
#include "server/onnx/model_files.h"

namespace fenc {
namespace {

constexpr int64_t kMostFileBytes = 1 << 20;

}  // namespace

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const uint8_t*>(token.data()), token.size(), digest.data());
  return digest;
}

absl::Status Tokens::Read() {
  if (!required()) return absl::OkStatus();
  const absl::StatusOr<HostBuffer> bytes = ModelFiles().ReadWhole(file_, kMostFileBytes);
  if (!bytes.ok()) return Annotate(bytes.status(), "--auth-token-file");
  const std::string text = absl::StrReplaceAll(
      {bytes->data<char>(), static_cast<size_t>(bytes->size())}, {{"\r\n", "\n"}, {"\r", "\n"}});
  std::set<Digest> digests;
  int number = 0;
  for (const absl::string_view line :
       absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {
    ++number;
    const absl::string_view token = absl::StripAsciiWhitespace(line);
    if (token.empty() || token.front() == '#') continue;
    if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
      return Invalid("--auth-token-file: line ", number,
                     " is not one word of ASCII; give a token a line, saved as UTF-8");
    }
    digests.insert(DigestOf({token.data(), token.size()}));
  }
  if (digests.empty()) return Invalid("--auth-token-file: it has no token");
  const std::lock_guard lock(mutex_);
  digests_ = std::move(digests);
  return absl::OkStatus();
}

absl::Status Tokens::Check(std::string_view authorization) const {
  if (!required()) return absl::OkStatus();
  constexpr std::string_view kScheme = "bearer ";
  if (!absl::StartsWithIgnoreCase({authorization.data(), authorization.size()},
                                  {kScheme.data(), kScheme.size()})) {
    return absl::UnauthenticatedError(
        "the server needs the metadata \"authorization: Bearer TOKEN\"");
  }
  const Digest digest = DigestOf(authorization.substr(kScheme.size()));
  const std::shared_lock lock(mutex_);
  return digests_.contains(digest) ? absl::OkStatus()
                                   : absl::UnauthenticatedError("the bearer token is not accepted");
}

}  // namespace fenc

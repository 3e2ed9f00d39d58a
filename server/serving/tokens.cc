#include "server/serving/tokens.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <openssl/sha.h>

#include "base/status.h"
#include "base/token_file.h"
#include "server/serving/secret_file.h"

namespace fenc {
namespace {

constexpr const char* kFlag = "--auth-token-file";

absl::StatusOr<std::vector<std::string>> ParseTokens(const std::string& file) {
  std::vector<std::string> tokens;
  for (TokenLine& line : TokenLines(file)) {
    if (!IsToken(line.text)) {
      return Invalid(kFlag, ": line ", line.number,
                     " is not one word of ASCII; give a token a line, saved as UTF-8");
    }
    tokens.push_back(std::move(line.text));
  }
  if (tokens.empty()) return Invalid(kFlag, ": it has no token");
  return tokens;
}

}  // namespace

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const uint8_t*>(token.data()), token.size(), digest.data());
  return digest;
}

// Many tools write no line end, so its absence alone proves nothing. But a token that is the start
// of another is a stump, and one tool makes its tokens alike: of one length, and ended in one way.
bool Tokens::MayBeCut(const std::string& token) const {
  if (tokens_ever_read_.empty() || tokens_ever_read_.contains(token)) return false;
  const auto any_known = [&](auto test) { return std::ranges::any_of(tokens_ever_read_, test); };
  if (any_known([&](const std::string& known) { return known.starts_with(token); })) return true;
  if (any_known([&](const std::string& known) { return known.size() == token.size(); }))
    return false;
  return absl::ascii_isspace(text_in_force_.back()) ||
         !any_known([&](const std::string& known) { return known.size() < token.size(); });
}

absl::Status Tokens::Read() {
  if (!required()) return absl::OkStatus();
  FENC_ASSIGN_OR_RETURN(const SecretFile file, ReadSecretFile(kFlag, file_));
  if (!text_in_force_.empty() && file.text == text_in_force_) return absl::OkStatus();
  FENC_ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ParseTokens(file.text));
  const bool ends_in_a_token = file.text.ends_with(tokens.back());
  if (file.has_writer && (ends_in_a_token || !text_in_force_.empty()))
    return Invalid(kFlag, ": it is still open for writing; close it");
  if (ends_in_a_token && MayBeCut(tokens.back())) {
    return Invalid(kFlag,
                   ": its last token seems cut short; if it is whole, end it with a newline");
  }
  std::set<Digest> digests;
  for (const std::string& token : tokens) digests.insert(DigestOf(token));
  text_in_force_ = file.text;
  tokens_ever_read_.insert(tokens.begin(), tokens.end());
  const std::lock_guard lock(mutex_);
  digests_ = std::move(digests);
  return absl::OkStatus();
}

absl::Status Tokens::Check(std::string_view authorization) const {
  if (!required()) return absl::OkStatus();
  constexpr std::string_view kScheme = "bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return absl::UnauthenticatedError(
        "the server needs the metadata \"authorization: Bearer TOKEN\"");
  }
  const Digest digest = DigestOf(authorization.substr(kScheme.size()));
  const std::shared_lock lock(mutex_);
  return digests_.contains(digest) ? absl::OkStatus()
                                   : absl::UnauthenticatedError("the bearer token is not accepted");
}

}  // namespace fenc

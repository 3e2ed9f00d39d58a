#include "client/internal/address.h"

#include <sys/un.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/internal/errors.h"

namespace fenc::client::internal {
namespace {

bool IsHost(absl::string_view host) {
  const bool bracketed = absl::ConsumePrefix(&host, "[");
  if (bracketed && !absl::ConsumeSuffix(&host, "]")) return false;
  const absl::string_view punctuation = bracketed ? ":.%" : ".-_";
  return !host.empty() && std::ranges::all_of(host, [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c);
  });
}

bool IsPort(absl::string_view text) {
  int port = 0;
  return std::ranges::all_of(text, absl::ascii_isdigit) && absl::SimpleAtoi(text, &port) &&
         port > 0 && port <= std::numeric_limits<uint16_t>::max();
}

absl::StatusOr<std::string> TargetOf(absl::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon != absl::string_view::npos && IsHost(address.substr(0, colon)) &&
      IsPort(address.substr(colon + 1))) {
    // The scheme keeps a host named like one, such as "unix", a host.
    return absl::StrCat("dns:///", address);
  }
  absl::string_view path = address;
  if (!absl::ConsumePrefix(&path, "unix:") || path.empty()) {
    return Invalid(
        R"(address "%s": expected HOST:PORT with no scheme, such as 127.0.0.1:8001 or [::1]:8001, )"
        "or unix:PATH",
        address);
  }
  absl::ConsumePrefix(&path, "//");  // As in unix:///run/fenc.sock.
  if (path.size() >= sizeof(sockaddr_un::sun_path)) {
    return Invalid(R"(address "%s": a socket's path holds at most %d bytes)", address,
                   sizeof(sockaddr_un::sun_path) - 1);
  }
  // gRPC reads the target as a URI.
  return "unix:" + absl::StrReplaceAll(path, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
}

}  // namespace

absl::StatusOr<std::vector<Address>> ParseAddresses(absl::string_view list) {
  std::vector<Address> addresses;
  for (absl::string_view text : absl::StrSplit(list, ',')) {
    text = absl::StripAsciiWhitespace(text);
    FENC_TRY_ASSIGN(std::string target, TargetOf(text));
    addresses.push_back({std::string(text), std::move(target)});
  }
  return addresses;
}

}  // namespace fenc::client::internal

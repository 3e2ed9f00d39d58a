#include "client/internal/address.h"

#include <sys/un.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/quote.h"
#include "base/status.h"

namespace fenc::client::internal {
namespace {

bool IsHost(std::string_view host) {
  const bool bracketed = absl::ConsumePrefix(&host, "[");
  if (bracketed && !absl::ConsumeSuffix(&host, "]")) return false;
  const std::string_view punctuation = bracketed ? ":.%" : ".-_";
  return !host.empty() && std::ranges::all_of(host, [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c);
  });
}

bool IsPort(std::string_view text) {
  int port = 0;
  return std::ranges::all_of(text, absl::ascii_isdigit) && absl::SimpleAtoi(text, &port) &&
         port > 0 && port <= std::numeric_limits<uint16_t>::max();
}

absl::StatusOr<std::string> TargetOf(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon != std::string_view::npos && IsHost(address.substr(0, colon)) &&
      IsPort(address.substr(colon + 1))) {
    // The scheme keeps a host named like one, such as "unix", a host.
    return absl::StrCat("dns:///", address);
  }
  std::string_view path = address;
  if (!absl::ConsumePrefix(&path, "unix:") || path.empty()) {
    return Invalid(
        "address ", Quote(address),
        ": expected HOST:PORT with no scheme, such as 127.0.0.1:8001 or [::1]:8001, or unix:PATH");
  }
  absl::ConsumePrefix(&path, "//");  // As in unix:///run/fenc.sock.
  if (path.size() >= sizeof(sockaddr_un::sun_path)) {
    return Invalid("address ", Quote(address), ": a socket's path holds at most ",
                   sizeof(sockaddr_un::sun_path) - 1, " bytes");
  }
  // gRPC reads the target as a URI.
  return "unix:" + absl::StrReplaceAll(path, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
}

}  // namespace

absl::StatusOr<std::vector<Address>> ParseAddresses(std::string_view list) {
  std::vector<Address> addresses;
  for (std::string_view text : absl::StrSplit(list, ',')) {
    text = absl::StripAsciiWhitespace(text);
    FENC_ASSIGN_OR_RETURN(std::string target, TargetOf(text));
    addresses.push_back({std::string(text), std::move(target)});
  }
  return addresses;
}

}  // namespace fenc::client::internal

// Reads servers' addresses, because gRPC reports a mistyped one only as a failed DNS lookup.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace fenc::client::internal {

struct Address {
  std::string text;    // As the user wrote it.
  std::string target;  // As gRPC takes it.
};

// Commas separate the addresses. Each is unix:PATH or HOST:PORT, where HOST is a name, an IPv4
// address or an IPv6 address in brackets.
absl::StatusOr<std::vector<Address>> ParseAddresses(std::string_view list);

}  // namespace fenc::client::internal

// Reads servers' addresses, because gRPC reports a mistyped one only as a failed DNS lookup.

#ifndef FENC_CLIENT_INTERNAL_ADDRESS_H_
#define FENC_CLIENT_INTERNAL_ADDRESS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace fenc::client::internal {

struct Address {
  std::string text;    // As the user wrote it.
  std::string target;  // As gRPC takes it.
};

// Commas separate the addresses. Each is unix:PATH or HOST:PORT, where HOST is a name, an IPv4
// address or an IPv6 address in brackets.
absl::StatusOr<std::vector<Address>> ParseAddresses(absl::string_view list);

}  // namespace fenc::client::internal

#endif  // FENC_CLIENT_INTERNAL_ADDRESS_H_

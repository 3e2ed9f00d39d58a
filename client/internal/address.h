// Checks a server's address, because gRPC reports a mistyped one only as a failed DNS lookup.

#ifndef FENC_CLIENT_INTERNAL_ADDRESS_H_
#define FENC_CLIENT_INTERNAL_ADDRESS_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace fenc::client::internal {

// Accepts HOST:PORT, where HOST is a name, an IPv4 address or an IPv6 address in brackets.
absl::Status CheckAddress(absl::string_view address);

}  // namespace fenc::client::internal

#endif  // FENC_CLIENT_INTERNAL_ADDRESS_H_

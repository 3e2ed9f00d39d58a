#include "server/serving/listen_address.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

namespace fenc {
namespace {

std::string TryToBind(const ListenAddress& address) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found);
  if (error != 0) return gai_strerror(error);
  const int descriptor = socket(found->ai_family, found->ai_socktype, found->ai_protocol);
  const absl::Cleanup cleanup = [&] {
    close(descriptor);
    freeaddrinfo(found);
  };
  if (descriptor >= 0 && bind(descriptor, found->ai_addr, found->ai_addrlen) == 0)
    return "it was busy a moment ago";
  return std::generic_category().message(errno);
}

}  // namespace

std::string ListenAddress::ToString() const {
  const bool ipv6 = host.find(':') != std::string::npos;
  return absl::StrCat(ipv6 ? "[" : "", host, ipv6 ? "]:" : ":", port);
}

absl::Status ListenAddress::ExplainFailure(const char* port_flag) const {
  return absl::UnavailableError(absl::StrCat("cannot listen on ", ToString(), ": ",
                                             TryToBind(*this), "; see --host and ", port_flag));
}

}  // namespace fenc

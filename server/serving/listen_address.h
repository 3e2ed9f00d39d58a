// An address to listen on.
#pragma once

#include <string>

#include <absl/status/status.h>

namespace fenc {

struct ListenAddress {
  // Such as "127.0.0.1:8001" or "[::1]:8001".
  std::string ToString() const;

  // The libraries that listen say only that they failed. This tries again, to name the cause.
  absl::Status ExplainFailure(const char* port_flag) const;

  std::string host = "127.0.0.1";
  int port = 0;  // 0 takes any free port.
};

}  // namespace fenc

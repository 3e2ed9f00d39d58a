// The path that the server also listens on, for clients on the same machine.
#pragma once

#include <filesystem>
#include <string>

#include <absl/status/status.h>

namespace fenc {

// gRPC replaces any socket at its path, even a live server's, and never says why it cannot listen.
absl::Status CheckUnixSocket(const std::filesystem::path& path);

std::string UriOfUnixSocket(const std::filesystem::path& path);

}  // namespace fenc

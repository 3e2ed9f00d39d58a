#include "server/grpc/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "base/quote.h"

namespace fenc {
namespace {

// Empty if the server can listen there.
std::string ObstacleAt(const std::filesystem::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.native().size() >= sizeof(address.sun_path))
    return absl::StrCat("a socket's path has at most ", sizeof(address.sun_path) - 1, " bytes");
  path.native().copy(address.sun_path, sizeof(address.sun_path));
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  const absl::Cleanup close_probe = [probe] { close(probe); };
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  std::error_code unreadable;
  const std::filesystem::file_status found = symlink_status(path, unreadable);
  if (is_socket(found)) {
    // One that refuses was left by a server that died.
    if (connect(probe, generic, sizeof(address)) == 0 || errno != ECONNREFUSED)
      return "another server is listening there";
    unlink(address.sun_path);
  } else if (exists(found)) {
    return "it exists, and is not a socket";
  }
  if (bind(probe, generic, sizeof(address)) != 0) return std::generic_category().message(errno);
  unlink(address.sun_path);
  return "";
}

}  // namespace

absl::Status CheckUnixSocket(const std::filesystem::path& path) {
  const std::string obstacle = ObstacleAt(path);
  if (obstacle.empty()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot listen on ", Quote(path.string()), ": ",
                                             obstacle, "; see --unix-socket"));
}

// Here gRPC takes the path as it is, with no escapes.
std::string UriOfUnixSocket(const std::filesystem::path& path) {
  return "unix:" + path.lexically_normal().string();
}

}  // namespace fenc

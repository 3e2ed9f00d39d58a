#include "server/grpc/socket_wait.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include <absl/strings/numbers.h>
#include <linux/tcp.h>
#include <netinet/in.h>

namespace fenc {
namespace {

bool IsOnPort(int descriptor, int port) {
  sockaddr_in6 address{};  // IPv4's has its port in the same place.
  socklen_t size = sizeof(address);
  return getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
         ntohs(address.sin6_port) == port;
}

}  // namespace

// gRPC keeps its descriptors to itself. One that closes meanwhile fails a call and is left out.
SocketWait::Sockets SocketWait::LookAtSockets() const {
  Sockets sockets;
  std::error_code error;
  for (std::filesystem::directory_iterator next("/proc/self/fd", error), end; next != end;
       next.increment(error)) {
    int descriptor = 0;
    struct stat facts{};
    tcp_info tcp{};
    socklen_t size = sizeof(tcp);
    int unread = 0;
    if (absl::SimpleAtoi(next->path().filename().native(), &descriptor) &&
        IsOnPort(descriptor, port_) && fstat(descriptor, &facts) == 0 &&
        getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &tcp, &size) == 0 &&
        ioctl(descriptor, FIONREAD, &unread) == 0) {
      // Bytes that arrive between those two calls must not pass for old and unread ones.
      const auto received = static_cast<int64_t>(tcp.tcpi_bytes_received);
      if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &tcp, &size) == 0 && received > 0)
        sockets[facts.st_ino] = {received, static_cast<int64_t>(tcp.tcpi_bytes_received) - unread};
    }
  }
  return sockets;
}

int64_t SocketWait::BytesReceived() const {
  int64_t received = 0;
  for (const auto& [inode, bytes] : LookAtSockets()) received += bytes.received;
  return received;
}

Clock::duration SocketWait::Measure(Clock::time_point now) {
  Sockets sockets = LookAtSockets();
  bool behind = false;
  double unread = 0;
  double newly_read = 0;
  for (const auto& [inode, bytes] : sockets) {
    const Bytes before = last_[inode];
    behind |= bytes.read < before.received;
    unread += static_cast<double>(std::max<int64_t>(bytes.received - bytes.read, 0));
    newly_read += static_cast<double>(bytes.read - before.read);
  }
  last_ = std::move(sockets);
  const std::chrono::duration<double> period = now - std::exchange(last_time_, now);
  if (!behind) last_caught_up_ = now;
  // Little's law: the wait is the length of the queue over the rate at which it is served.
  const std::chrono::duration<double> longest = now - last_caught_up_;
  return std::chrono::duration_cast<Clock::duration>(
      std::min(longest, period * unread / std::max(newly_read, 1.0)));
}

}  // namespace fenc

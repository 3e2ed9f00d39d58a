// Measures how long requests lie in the kernel's socket buffers before gRPC reads them.
//
// That is where a flood of small calls waits, since gRPC's own work on them is most of their cost.
// gRPC starts a call's clocks only when it reads the call, so it would show no wait at all.
#pragma once

#include <chrono>
#include <cstdint>

#include <absl/container/flat_hash_map.h>

#include "server/batching/request.h"

namespace fenc {

// For one thread at a time.
class SocketWait {
 public:
  // Of this process's TCP connections to the port.
  explicit SocketWait(int port) : port_(port) {}

  // The mean wait of the bytes that are being read now. It is zero unless some byte has lain unread
  // since the last call, so a server that keeps up is never charged for a chance sighting.
  Clock::duration Measure(Clock::time_point now);

  // By the connections that are open now, since they were opened.
  int64_t BytesReceived() const;

 private:
  struct Bytes {
    int64_t received = 0;
    int64_t read = 0;
  };
  using Sockets = absl::flat_hash_map<uint64_t, Bytes>;  // By inode.

  Sockets LookAtSockets() const;

  const int port_;
  Sockets last_;
  Clock::time_point last_time_;
  Clock::time_point last_caught_up_;
};

}  // namespace fenc

// Sends a workload to a server and times the calls, at as little cost to the client as gRPC allows.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <absl/status/statusor.h>

#include "client/bench/tally.h"
#include "client/bench/workload.h"
#include "client/client.h"

namespace fenc::client {

struct LoadOptions {
  size_t concurrency = 1;  // Calls in flight; at a fixed rate, the most.
  size_t connections = 1;  // From the number of addresses to `concurrency`.
  double rate = 0;         // Calls a second. Zero sends a call whenever one ends.
  Tally::Seconds warmup{};
  Tally::Seconds duration{};
  bool streaming = false;
  bool retry = false;  // Calls go through a Client. Not for streams or shared memory.
};

struct LoadResult {
  Tally tally;             // Successes that ended after the warm-up, and all errors.
  Tally::Seconds elapsed;  // From the end of the warm-up to the last reply.
  uint64_t unsent = 0;     // Calls of a fixed rate that were still held back at the end.
};

// Ends early once `stop` is set, and always waits for the calls in flight.
absl::StatusOr<LoadResult> RunLoad(const ClientOptions& server, const Workload& workload,
                                   const LoadOptions& options, const std::atomic<bool>& stop);

}  // namespace fenc::client

// What the server tells whoever keeps its traces. It does so once a request has ended, so nothing
// on the request's path changes.
#pragma once

#include <optional>
#include <string_view>

#include "server/batching/request.h"
#include "server/models/observer.h"

namespace fenc {

// W3C's two headers, as the caller sent them. They are empty if it sent none.
struct CallerTrace {
  const char* protocol = "";
  std::string_view traceparent;
  std::string_view tracestate;
};

// It has no error's message, as that may quote a key.
struct FinishedRequest {
  CallerTrace caller;
  std::string_view model;  // Empty if it named none that is served.
  std::string_view version;
  Clock::time_point arrival;
  const RequestReport& report;
  // If its steps ran: when its batch started and ended, which also tells the batch from others.
  std::optional<std::pair<Clock::time_point, Clock::time_point>> batch;
};

// For any number of threads.
class Tracer {
 public:
  virtual ~Tracer() = default;

  virtual void Record(const FinishedRequest& request) = 0;

  // At the end. False if spans were still being sent after a short wait; this must then not be
  // destroyed, which would wait for them.
  virtual bool Flush() = 0;
};

}  // namespace fenc

// ModelStreamInfer with serialised messages: pairs each reply with the oldest waiting request.
#pragma once

#include <memory>

#include <absl/time/time.h>
#include <grpcpp/support/byte_buffer.h>

#include "client/internal/endpoint.h"
#include "client/internal/raw_call.h"

namespace fenc::client::internal {

class RawStream {
 public:
  // A request that waits longer than `timeout` ends the stream, since no reply can overtake it.
  RawStream(const Endpoint& endpoint, absl::Duration timeout);
  RawStream(const RawStream&) = delete;
  RawStream& operator=(const RawStream&) = delete;
  // Does not wait: the requests already sent still get their replies.
  ~RawStream();

  // Thread-safe. `done` runs later, in the order of the requests, and must not block. It gets
  // UNKNOWN for a request that failed alone.
  void Send(const grpc::ByteBuffer& request, RawCallback done);

 private:
  class State;

  std::shared_ptr<State> state_;
};

}  // namespace fenc::client::internal

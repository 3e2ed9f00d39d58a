// ModelStreamInfer with serialised messages: pairs each reply with the oldest waiting request.

#ifndef FENC_CLIENT_INTERNAL_RAW_STREAM_H_
#define FENC_CLIENT_INTERNAL_RAW_STREAM_H_

#include <memory>

#include "absl/time/time.h"
#include "client/internal/endpoint.h"
#include "client/internal/event_loop.h"
#include "client/internal/raw_call.h"
#include "grpcpp/support/byte_buffer.h"

namespace fenc::client::internal {

class RawStream {
 public:
  // A request that waits longer than `timeout` ends the stream, since no reply can overtake it.
  RawStream(const Endpoint& endpoint, absl::Duration timeout, EventLoop& loop);
  RawStream(const RawStream&) = delete;
  RawStream& operator=(const RawStream&) = delete;
  // Does not wait: the requests already sent still get their replies.
  ~RawStream();

  // Thread-safe. `done` runs on the loop. It gets UNKNOWN for a request that failed alone.
  void Send(const grpc::ByteBuffer& request, RawCallback done);

 private:
  class State;

  std::shared_ptr<State> state_;
};

}  // namespace fenc::client::internal

#endif  // FENC_CLIENT_INTERNAL_RAW_STREAM_H_

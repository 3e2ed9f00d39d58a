// Inferences that share one gRPC stream, and whose results come in the order they were sent.
#pragma once

#include <functional>
#include <future>
#include <utility>

#include <absl/status/statusor.h>

#include "client/infer.h"

namespace fenc::client {

// Made by Client::OpenStream. Safe to call from many threads. Copies share the stream, which closes
// once the last copy is gone and every result has been delivered.
//
// A request that the server refuses fails alone, as UNKNOWN: the protocol carries no code for it.
// A timeout or a lost connection ends the stream, and fails every request from then on.
class InferStream {
 public:
  // Neither waits. Requests queue in memory, so bound the number that await a result.
  // One over 2 GiB is never sent, and fails ahead of its turn.
  void Infer(const InferRequest& request, InferCallback done) const {
    send_(request, std::move(done));
  }
  std::future<absl::StatusOr<InferResult>> Infer(const InferRequest& request) const;

 private:
  friend class Client;
  using Send = std::function<void(const InferRequest&, InferCallback)>;

  explicit InferStream(Send send) : send_(std::move(send)) {}

  Send send_;
};

}  // namespace fenc::client

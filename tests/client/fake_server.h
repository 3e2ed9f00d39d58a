// An in-process inference server on a loopback port, whose replies a test sets.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "client/client.h"
#include "proto/inference.pb.h"

namespace fenc::client {

// For "echo": the input "x" holds `value`, and so does the id.
InferRequest EchoRequest(int value);

// The value that such a request's result holds. Throws on an error.
int EchoedValue(const absl::StatusOr<InferResult>& result);

// Live but not ready. It has version 1 of one model, "echo", which returns each input as the
// output of the same name. It lists registered regions, but touches none.
// Set the members between calls, not during one.
class FakeServer {
 public:
  // Port 0 takes a free one.
  explicit FakeServer(std::string address = "127.0.0.1:0");
  ~FakeServer();

  const std::string& address() const { return address_; }
  Client Connect() const { return Client::Create({.address = address_}).value(); }

  // Closes the port, and gives the calls in flight this long to end.
  void Stop(absl::Duration grace = absl::Seconds(1));
  // Opens the same port again, as a new server that remembers nothing.
  void Start();

  // The inferences so far, and how many connections brought them.
  std::vector<inference::ModelInferRequest> Requests() const;
  size_t ConnectionCount() const;

  std::string LastCudaHandle() const;
  // Of the last inference; empty if it had none.
  std::string LastAuthorization() const;

  // Reply with these, given in protobuf's text format.
  void SetIndex(const std::string& text);
  void SetMetadata(const std::string& text);
  void SetStatistics(const std::string& text);

  // Sees each inference after the echo, and may change or fail the reply.
  std::function<absl::Status(const inference::ModelInferRequest&, inference::ModelInferResponse&)>
      on_infer;

  int copies_of_stream_replies = 1;

 private:
  class Service;

  std::string address_;
  std::unique_ptr<Service> service_;
};

}  // namespace fenc::client

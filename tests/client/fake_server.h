// An in-process inference server on a loopback port, whose replies a test sets.

#ifndef FENC_TESTS_CLIENT_FAKE_SERVER_H_
#define FENC_TESTS_CLIENT_FAKE_SERVER_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "client/client.h"
#include "proto/inference.pb.h"

namespace fenc::client {

// Live but not ready. It has version 1 of one model, "echo", which returns each input as the
// output of the same name. Set the members between calls, not during one.
class FakeServer {
 public:
  FakeServer();
  ~FakeServer();

  const std::string& address() const { return address_; }
  Client Connect() const { return Client::Create({.address = address_}).value(); }

  // Closes the port.
  void Stop();

  // Reply with these, given in protobuf's text format.
  void SetIndex(const std::string& text);
  void SetMetadata(const std::string& text);

  // Sees each inference after the echo, and may change or fail the reply.
  std::function<absl::Status(const inference::ModelInferRequest&, inference::ModelInferResponse&)>
      on_infer;

 private:
  class Service;

  std::string address_;
  std::unique_ptr<Service> service_;
};

}  // namespace fenc::client

#endif  // FENC_TESTS_CLIENT_FAKE_SERVER_H_

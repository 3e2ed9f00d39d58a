// The Open Inference Protocol's calls, over HTTP.
#pragma once

#include <functional>
#include <optional>

#include "server/http/message.h"
#include "server/serving/blocking_calls.h"
#include "server/serving/listener_parts.h"

namespace fenc {

// Safe for any number of threads.
class HttpService {
 public:
  // Called once, on any thread. The request must last until then.
  using Answer = std::function<void(HttpReply)>;

  explicit HttpService(const ListenerParts& parts) : parts_(parts) {}

  // Before the body is read: the reply, if the request is refused.
  std::optional<HttpReply> CheckHead(const HttpRequest& request, std::string_view method) const;

  // Before the body grows to this size: likewise.
  std::optional<HttpReply> MakeRoom(HttpRequest& request, uint64_t body_bytes) const;

  // For a request that its connection gives up on.
  HttpReply Refuse(const HttpRequest& request, const absl::Status& why,
                   std::optional<int> status = std::nullopt) const;

  void Handle(HttpRequest& request, Answer answer);

 private:
  absl::StatusOr<HttpReply> Query(const HttpRequest& request) const;
  absl::Status Control(const HttpRequest& request) const;

  const ListenerParts parts_;
  BlockingCalls blocking_;
};

}  // namespace fenc

// Asynchronous calls and streams.

#include <future>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include <absl/synchronization/notification.h>

#include "client/client.h"
#include "tests/client/fake_server.h"
#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

using Result = absl::StatusOr<InferResult>;

class AsyncTest : public testing::Test {
 protected:
  // The request with this id gets no reply until `release`.
  void Hold(const char* id) {
    server.on_infer = [this, id](const auto& request, auto&) {
      if (request.id() == id) release.WaitForNotification();
      return absl::OkStatus();
    };
  }

  absl::Notification release;
  FakeServer server;
  const Client client = server.Connect();
};

TEST_F(AsyncTest, ACallOvertakesASlowOne) {
  Hold("1");
  auto slow = client.InferAsync(EchoRequest(1));
  EXPECT_EQ(EchoedValue(client.InferAsync(EchoRequest(2)).get()), 2);
  release.Notify();
  EXPECT_EQ(EchoedValue(slow.get()), 1);
}

TEST_F(AsyncTest, CallsAndStreamsOutliveTheirClient) {
  Hold("1");
  auto call = server.Connect().InferAsync(EchoRequest(1));
  auto streamed = server.Connect().OpenStream().Infer(EchoRequest(1));
  release.Notify();
  EXPECT_EQ(EchoedValue(call.get()), 1);
  EXPECT_EQ(EchoedValue(streamed.get()), 1);
}

TEST_F(AsyncTest, ACallbackMayCallAgainAndDropTheLastClient) {
  std::optional<Client> only = server.Connect();
  const auto second = std::make_shared<std::promise<Result>>();
  Hold("1");
  only->InferAsync(EchoRequest(1), [&](const Result& first) {
    const Client last = *std::exchange(only, std::nullopt);
    last.InferAsync(EchoRequest(EchoedValue(first) + 1),
                    [second](const Result& result) { second->set_value(result); });
  });
  release.Notify();
  EXPECT_EQ(EchoedValue(second->get_future().get()), 2);
}

TEST_F(AsyncTest, ACallGivesUpAtTheTimeout) {
  Hold("1");
  const Result result =
      client.InferAsync(EchoRequest(1), {.timeout = absl::Milliseconds(50)}).get();
  release.Notify();
  EXPECT_TRUE(absl::IsDeadlineExceeded(result.status()));
}

TEST_F(AsyncTest, AStreamAnswersInOrder) {
  const InferStream stream = client.OpenStream({.timeout = absl::InfiniteDuration()});
  std::vector<int> sent(500);
  std::iota(sent.begin(), sent.end(), 0);
  std::vector<int> received;
  for (const int value : sent) {
    stream.Infer(EchoRequest(value),
                 [&](const Result& result) { received.push_back(EchoedValue(result)); });
  }
  EXPECT_EQ(EchoedValue(stream.Infer(EchoRequest(-1)).get()), -1);
  EXPECT_EQ(received, sent);
}

TEST_F(AsyncTest, AStreamSurvivesAFailedRequest) {
  server.on_infer = [](const auto& request, auto&) {
    return request.id() == "1" ? absl::InvalidArgumentError("bad key") : absl::OkStatus();
  };
  const InferStream stream = client.OpenStream();
  auto bad = stream.Infer(EchoRequest(1));
  auto good = stream.Infer(EchoRequest(2));
  EXPECT_EQ(bad.get().status(), absl::UnknownError("bad key"));
  EXPECT_EQ(EchoedValue(good.get()), 2);
}

TEST_F(AsyncTest, ATimeoutEndsAStream) {
  Hold("1");
  const InferStream stream = client.OpenStream({.timeout = absl::Milliseconds(50)});
  auto late = stream.Infer(EchoRequest(1));
  auto behind = stream.Infer(EchoRequest(2));
  EXPECT_TRUE(absl::IsDeadlineExceeded(late.get().status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(behind.get().status()));
  release.Notify();
  EXPECT_THAT(stream.Infer(EchoRequest(3)).get(), FailsWith("the stream is now closed"));
}

TEST_F(AsyncTest, AStreamFailsWithItsServer) {
  const InferStream stream = client.OpenStream();
  EXPECT_EQ(EchoedValue(stream.Infer(EchoRequest(1)).get()), 1);
  server.Stop(absl::ZeroDuration());
  EXPECT_TRUE(absl::IsUnavailable(stream.Infer(EchoRequest(2)).get().status()));
  EXPECT_THAT(client.OpenStream().Infer(EchoRequest(3)).get(), FailsWith("cannot reach"));
}

TEST_F(AsyncTest, AStreamNeverGivesARequestTheReplyToAnother) {
  server.copies_of_stream_replies = 2;
  Hold("1");
  const InferStream stream = client.OpenStream();
  auto first = stream.Infer(EchoRequest(1));
  auto second = stream.Infer(EchoRequest(2));
  release.Notify();
  EXPECT_EQ(EchoedValue(first.get()), 1);
  EXPECT_THAT(second.get(), FailsWith(R"(request "2" got the reply to "1")"));
}

}  // namespace
}  // namespace fenc::client

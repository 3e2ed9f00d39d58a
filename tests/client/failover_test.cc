// Retries, and the choice among addresses and connections.

#include <atomic>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include <absl/time/clock.h>

#include "client/client.h"
#include "client/internal/endpoint.h"
#include "client/internal/raw_call.h"
#include "client/internal/retry.h"
#include "tests/client/fake_server.h"
#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

using testing::SizeIs;

TEST(RetryScheduleTest, DoublesWithJitterUpToTheCap) {
  const RetryOptions options{6, absl::Seconds(10), absl::Seconds(50)};
  internal::RetrySchedule schedule(options, absl::InfiniteFuture());
  std::set<absl::Duration> delays;
  for (const double seconds : {10, 20, 40, 50, 50}) {
    const absl::Duration delay = schedule.NextDelay(absl::UnavailableError(""), {}).value();
    EXPECT_NEAR(absl::ToDoubleSeconds(delay), seconds, 0.2 * seconds);
    delays.insert(delay);
  }
  EXPECT_THAT(delays, SizeIs(5));
  EXPECT_FALSE(schedule.NextDelay(absl::UnavailableError(""), {}));
}

TEST(RetryTest, NeverRepeatsACallThatOverwritesItsInput) {
  FakeServer server;
  server.on_infer = [](const auto&, auto&) { return absl::UnavailableError("stopping"); };
  const Client client =
      Client::Create({.address = server.address(), .retry = {.max_attempts = 2}}).value();
  const auto attempts = [&](size_t output_offset) {
    const InferRequest request{.model = {"echo"},
                               .outputs = {{"x", SharedRange{"region", output_offset, 8}}},
                               .shared_inputs = {{{"x", DataType::kInt64, {1}}, {"region", 0, 8}}}};
    const size_t before = server.Requests().size();
    EXPECT_THAT(client.Infer(request), FailsWith("stopping"));
    EXPECT_THAT(client.InferAsync(request).get(), FailsWith("stopping"));
    return server.Requests().size() - before;
  };
  EXPECT_EQ(attempts(8), 4);
  EXPECT_EQ(attempts(7), 2);
}

// gRPC's ipv4: scheme stands in for a DNS name with two records.
TEST(EndpointTest, SpreadsCallsOverAllTheAddressesOfItsTarget) {
  const FakeServer first;
  const FakeServer second;
  const internal::Endpoint endpoint({.target = "ipv4:" + first.address() + "," + second.address()},
                                    internal::Balancing::kRoundRobin,
                                    internal::LoadCredentials({}).value());
  const grpc::Slice bytes = internal::Serialize(inference::ModelInferRequest()).value();
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  while (first.Requests().size() < 10 || second.Requests().size() < 10) {
    grpc::ByteBuffer reply;
    ASSERT_TRUE(internal::RawCall(endpoint, internal::MethodPath("ModelInfer"), {&bytes, 1},
                                  deadline, reply)
                    .ok());
  }
}

// Each test runs with blocking calls and with asynchronous ones.
class FailoverTest : public testing::TestWithParam<bool> {
 protected:
  static absl::Status Call(const Client& client, const CallOptions& options = {}) {
    const InferRequest request = EchoRequest(7);
    return (GetParam() ? client.InferAsync(request, options).get() : client.Infer(request, options))
        .status();
  }

  template <typename Condition>
  static void CallUntil(const Client& client, Condition condition) {
    const absl::Time deadline = absl::Now() + absl::Minutes(1);
    while (!condition()) {
      ASSERT_EQ(Call(client), absl::OkStatus());
      ASSERT_LT(absl::Now(), deadline) << "the condition never came true";
    }
  }

  void ExpectTurns(const Client& client, const FakeServer& other) const {
    CallUntil(client, [&] { return !first.Requests().empty() && !other.Requests().empty(); });
    const size_t before = first.Requests().size();
    for (int i = 0; i < 20; ++i) ASSERT_EQ(Call(client), absl::OkStatus());
    EXPECT_THAT(first.Requests(), SizeIs(before + 10));
  }

  Client Both(const RetryOptions& retry = {}) const {
    return Client::Create({.address = first.address() + "," + second.address(), .retry = retry})
        .value();
  }

  static void FailWith(FakeServer& server, const absl::Status& status) {
    server.on_infer = [status](const auto&, auto&) { return status; };
  }

  FakeServer first;
  FakeServer second;
};

INSTANTIATE_TEST_SUITE_P(Async, FailoverTest, testing::Bool());

TEST_P(FailoverTest, RetriesUntilTheServerCanAnswer) {
  first.on_infer = [&](const auto&, auto&) {
    return first.Requests().size() < 3 ? absl::UnavailableError("loading") : absl::OkStatus();
  };
  EXPECT_EQ(Call(first.Connect()), absl::OkStatus());
  EXPECT_THAT(first.Requests(), SizeIs(3));
}

TEST_P(FailoverTest, AlternatesAddressesUpToTheLastAttempt) {
  const Client client = Both({.max_attempts = 4});
  FailWith(first, absl::UnavailableError("loading"));
  FailWith(second, absl::UnavailableError("loading"));
  EXPECT_THAT(Call(client), FailsWith("loading"));
  EXPECT_THAT(first.Requests(), SizeIs(2));
  EXPECT_THAT(second.Requests(), SizeIs(2));
}

TEST_P(FailoverTest, RetriesNoOtherError) {
  size_t calls = 0;
  for (const absl::Status& error : {absl::InternalError("a"), absl::ResourceExhaustedError("b"),
                                    absl::InvalidArgumentError("c")}) {
    FailWith(first, error);
    EXPECT_EQ(Call(first.Connect()), error);
    EXPECT_THAT(first.Requests(), SizeIs(++calls));
  }
}

TEST_P(FailoverTest, OneDeadlineCoversAllAttempts) {
  FailWith(first, absl::UnavailableError("loading"));
  const RetryOptions retry{100, absl::Milliseconds(50), absl::Milliseconds(50)};
  const Client client = Client::Create({.address = first.address(), .retry = retry}).value();
  EXPECT_FALSE(Call(client, {.timeout = absl::Milliseconds(200)}).ok());
  EXPECT_LE(first.Requests().size(), 5);
}

TEST_P(FailoverTest, TakesTurnsAmongAPortAndASocket) {
  const ScratchFolder folder;
  const FakeServer socket("unix:" + folder.Path("fenc.sock"));
  ExpectTurns(Client::Create({.address = first.address() + "," + socket.address()}).value(),
              socket);
}

TEST_P(FailoverTest, OpensSeparateConnections) {
  const Client client = Client::Create({.address = first.address(), .connections = 3}).value();
  CallUntil(client, [&] { return first.ConnectionCount() == 3; });
}

TEST_P(FailoverTest, AvoidsAStoppedReplicaAndReturnsToIt) {
  first.Stop();
  const Client client = Both();
  EXPECT_EQ(EchoedValue(Both().OpenStream().Infer(EchoRequest(1)).get()), 1);
  CallUntil(client, [&] { return second.Requests().size() == 20; });
  first.Start();
  ExpectTurns(client, second);
}

TEST_P(FailoverTest, ARollingRestartLosesNoCall) {
  const Client client = Both();
  std::atomic<int> calls = 0;
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++calls) EXPECT_EQ(Call(client), absl::OkStatus());
    });
  }
  // One stops the moment that the other is back, before the client can have noticed.
  for (FakeServer* replica : {&first, &second, &first, &second}) {
    replica->Stop();
    for (const int target = calls + 100; calls < target;) absl::SleepFor(absl::Milliseconds(1));
    replica->Start();
  }
}

}  // namespace
}  // namespace fenc::client

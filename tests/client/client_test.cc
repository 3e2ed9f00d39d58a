#include "client/client.h"

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <absl/synchronization/notification.h>

#include "tests/client/fake_server.h"
#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

using Reply = inference::ModelInferResponse;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::Pair;

class ClientTest : public testing::Test {
 protected:
  FakeServer server;
  const Client client = server.Connect();
  InferRequest request = {.model = {"echo"},
                          .inputs = {Tensor::FromValues<float>("x", {2}, {1, 2}).value()},
                          .outputs = {{"x"}}};
};

TEST(ClientOptionsTest, AreCheckedWithoutConnecting) {
  for (const char* address :
       {"localhost:1", "127.0.0.1:65535", "[::1]:8001", "unix:a.sock", "a:1, unix:/b,c:2"}) {
    EXPECT_TRUE(Client::Create({.address = address}).ok()) << address;
  }
  for (const char* address : {"", "localhost", ":1", "localhost:0", "localhost:65536", "::1:8001",
                              "localhost:+1", "http://localhost:8001", "unix:", "a:1,", "a:1,b"}) {
    EXPECT_THAT(Client::Create({.address = address}), FailsWith("HOST:PORT")) << address;
  }
  EXPECT_THAT(Client::Create({.timeout = absl::ZeroDuration()}), FailsWith("positive"));
  EXPECT_THAT(Client::Create({.address = "unix:/" + std::string(107, 'a')}), FailsWith("107"));
  EXPECT_THAT(Client::Create({.connections = 0}), FailsWith("connections 0"));
  EXPECT_THAT(Client::Create({.retry = {.max_attempts = 0}}), FailsWith("max_attempts 0"));
  EXPECT_THAT(Client::Create({.retry = {.max_backoff = {}}}), FailsWith("max_backoff"));
}

TEST_F(ClientTest, ReportsHealth) {
  EXPECT_TRUE(client.Live({.timeout = absl::InfiniteDuration()}).value());
  EXPECT_FALSE(client.Ready().value());
  EXPECT_TRUE(client.ModelReady({"echo"}).value());
  EXPECT_FALSE(client.ModelReady({"echo", "2"}).value());
}

TEST_F(ClientTest, ListsModels) {
  server.SetIndex("models {name: 'a' version: '2' state: 'UNAVAILABLE' reason: 'why'}");
  EXPECT_THAT(client.Models().value(), ElementsAre(FieldsAre("a", "2", "UNAVAILABLE", "why")));
}

TEST_F(ClientTest, DescribesAModel) {
  server.SetMetadata(R"(name: 'echo' versions: '1' platform: 'onnx' properties {key: 'k' value: 'v'}
                        inputs {name: 'x' datatype: 'INT64' shape: [-1, 3]}
                        outputs {name: 'y' datatype: 'BYTES'})");
  EXPECT_THAT(client.Describe({"echo"}).value(),
              FieldsAre("echo", ElementsAre("1"), "onnx",
                        ElementsAre(FieldsAre("x", DataType::kInt64, Shape{-1, 3})),
                        ElementsAre(FieldsAre("y", DataType::kBytes, Shape{})),
                        ElementsAre(Pair("k", "v"))));
  EXPECT_EQ(client.Describe({"echo", "2"}).status(), absl::NotFoundError("no such model"));
}

TEST_F(ClientTest, ReadsStatistics) {
  server.SetStatistics(R"(model_stats {
      name: 'echo' version: '1' last_inference: 1500 inference_count: 40 execution_count: 3
      inference_stats {
        success {count: 1 ns: 10} fail {count: 2 ns: 20} queue {count: 3 ns: 30}
        compute_input {count: 4 ns: 40} compute_infer {count: 5 ns: 50}
        compute_output {count: 6 ns: 60}}})");
  const auto stage = [](unsigned count) { return FieldsAre(count, absl::Nanoseconds(10 * count)); };
  EXPECT_THAT(client.Statistics().value(),
              ElementsAre(FieldsAre(FieldsAre("echo", "1"), absl::FromUnixMillis(1500), 40, 3,
                                    stage(1), stage(2), stage(3), stage(4), stage(5), stage(6))));
  EXPECT_THAT(client.Statistics({"other"}), FailsWith("no such model"));
}

TEST_F(ClientTest, SendsTheWholeRequestAndReadsTheWholeReply) {
  request.model.version = "1";
  request.id = "call-7";
  request.inputs.push_back(Tensor::FromStrings("s", {2}, {"a", ""}).value());
  inference::ModelInferRequest seen;
  server.on_infer = [&](const auto& message, Reply&) {
    seen = message;
    return absl::OkStatus();
  };
  const InferResult result = client.Infer(request).value();
  EXPECT_EQ(seen.model_version(), "1");
  ASSERT_EQ(seen.outputs_size(), 1);
  EXPECT_EQ(seen.outputs(0).name(), "x");
  EXPECT_THAT(result.model, FieldsAre("echo", "1"));
  EXPECT_EQ(result.id, "call-7");
  EXPECT_THAT(result.Output("x").value().Values<float>().value(), ElementsAre(1, 2));
  EXPECT_THAT(result.Output("s").value().Strings().value(), ElementsAre("a", ""));
  EXPECT_THAT(result.Output("z"), FailsWith(R"(no output "z"; it has [x, s])"));
}

TEST_F(ClientTest, CarriesMoreThanGrpcsDefaultLimit) {
  const std::vector<float> values(2'000'000, 0.5);
  request.inputs = {Tensor::FromValues<float>("x", {2'000'000}, values).value()};
  EXPECT_TRUE(client.Infer(request).value().outputs.at(0).raw() == request.inputs[0].raw());
}

TEST_F(ClientTest, RefusesMalformedReplies) {
  const std::pair<std::function<void(Reply&)>, std::string> cases[] = {
      {[](Reply& reply) { reply.clear_raw_output_contents(); }, "1 outputs came with 0"},
      {[](Reply& reply) { reply.mutable_outputs(0)->add_shape(2); }, "needs 4 elements, got 2"},
      {[](Reply& reply) { reply.mutable_outputs(0)->add_shape(-1); }, "negative"},
      {[](Reply& reply) { reply.mutable_outputs(0)->set_datatype("FP8"); }, "FP8"},
      {[](Reply& reply) { reply.mutable_outputs(0)->set_name("z"); }, R"(no output "x")"},
      {[](Reply& reply) { reply.set_id("not UTF-8: \xff"); }, "it is no inference.Model"},
  };
  for (const auto& test : cases) {
    server.on_infer = [&](const auto&, Reply& reply) {
      test.first(reply);
      return absl::OkStatus();
    };
    for (const auto& result : {client.Infer(request), client.InferAsync(request).get(),
                               client.OpenStream().Infer(request).get()}) {
      EXPECT_TRUE(absl::IsInternal(result.status()));
      EXPECT_THAT(result, FailsWith("malformed reply from " + server.address()));
      EXPECT_THAT(result, FailsWith(test.second));
    }
  }
}

TEST_F(ClientTest, TellsABusyServerFromAnAbsentOne) {
  server.on_infer = [](const auto&, Reply&) { return absl::UnavailableError("loading"); };
  EXPECT_EQ(client.Infer(request).status(),
            absl::UnavailableError("loading (server " + server.address() + ")"));

  FakeServer stopped;
  stopped.Stop();
  const absl::Status status = stopped.Connect().Live().status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(status, FailsWith("cannot reach " + stopped.address()));
}

TEST_F(ClientTest, NamesAServerThatLacksTheCall) {
  for (const char* reason : {"", "no such method"}) {
    server.on_infer = [&](const auto&, Reply&) { return absl::UnimplementedError(reason); };
    EXPECT_THAT(client.Infer(request), FailsWith("the server at " + server.address()));
  }
}

TEST_F(ClientTest, GivesUpAtTheTimeout) {
  absl::Notification gave_up;
  server.on_infer = [&](const auto&, Reply&) {
    gave_up.WaitForNotification();
    return absl::OkStatus();
  };
  const absl::Status status = client.Infer(request, {.timeout = absl::Milliseconds(50)}).status();
  gave_up.Notify();
  server.Stop();
  EXPECT_TRUE(absl::IsDeadlineExceeded(status));
  EXPECT_THAT(status, FailsWith(server.address() + " within 50ms"));
}

}  // namespace
}  // namespace fenc::client

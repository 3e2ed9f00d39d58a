#include <chrono>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include <absl/time/clock.h>
#include <nlohmann/json.hpp>

#include "client/bench/dataset.h"
#include "client/bench/tally.h"
#include "client/cli/bench_command.h"
#include "tests/client/fake_server.h"
#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(TallyTest, GivesQuantilesWithinAPercent) {
  Tally odd;
  Tally even;
  for (int i = 1; i <= 1000; ++i) (i % 2 ? odd : even).AddSuccess(std::chrono::milliseconds(i));
  odd.Merge(even);
  for (const double fraction : {0.001, 0.5, 0.9, 0.99, 0.999}) {
    EXPECT_GE(odd.Quantile(fraction).count(), fraction);
    EXPECT_LE(odd.Quantile(fraction).count(), fraction * 1.01);
  }
  EXPECT_EQ(odd.Quantile(1).count(), 1);
  EXPECT_NEAR(odd.mean().count(), 0.5005, 1e-9);
  EXPECT_EQ(Tally().Quantile(0.5).count(), 0);
}

TEST(TallyTest, KeepsTheEarliestError) {
  const Tally::Clock::time_point start;
  Tally late;
  Tally early;
  late.AddError(absl::InternalError("late"), start + std::chrono::seconds(2));
  early.AddError(absl::InternalError("early"), start + std::chrono::seconds(1));
  late.Merge(early);
  EXPECT_EQ(late.first_error().message(), "early");
  EXPECT_THAT(late.errors_by_code(), ElementsAre(Pair(absl::StatusCode::kInternal, 2)));
}

TEST(DatasetTest, SlicesRowsAndWrapsAround) {
  const Tensor numbers = Tensor::FromValues<int32_t>("n", {3}, {1, 2, 3}).value();
  const Tensor text = Tensor::FromStrings("t", {3, 2}, {"a", "", "bb", "c", "ddd", "e"}).value();
  const Tensor scale = Tensor::FromValues<float>("scale", {}, {2}).value();
  const Dataset data = Dataset::Create({numbers, text}, {scale}, 2).value();
  EXPECT_EQ(data.request_count(), 2);
  const std::vector<Tensor> inputs = data.Inputs(1).value();
  EXPECT_THAT(inputs.at(0).Values<float>().value(), ElementsAre(2));
  EXPECT_THAT(inputs.at(1).Values<int32_t>().value(), ElementsAre(3, 1));
  EXPECT_THAT(inputs.at(2).Strings().value(), ElementsAre("ddd", "e", "a", ""));
}

TEST(DatasetTest, IsBounded) {
  const Tensor bytes =
      Tensor::FromRaw("b", DataType::kUint8, {100'000}, std::string(100'000, 0)).value();
  EXPECT_EQ(Dataset::Create({bytes}, {}, 1).value().request_count(), kMaxPreparedRequests);
  EXPECT_THAT(Dataset::Create({bytes}, {}, size_t{1} << 32), FailsWith("lower --rows"));
}

class BenchTest : public testing::Test {
 protected:
  BenchTest() {
    server.SetMetadata("name: 'echo' inputs {name: 'x' datatype: 'BYTES' shape: -1}");
    folder.Write("rows.csv", "x\na\nb\nc\n");
  }

  absl::Status Bench() {
    std::ostringstream out;
    absl::Status status = RunBench(server.Connect(), arguments, out);
    report = nlohmann::json::parse(out.str(), nullptr, /*allow_exceptions=*/false);
    return status;
  }

  FakeServer server;
  ScratchFolder folder;
  BenchArguments arguments{.model = "echo",
                           .inputs = {folder.Path("rows.csv")},
                           .seconds = 0.2,
                           .warmup_seconds = 0,
                           .format = "json"};
  nlohmann::json report;
};

TEST_F(BenchTest, CyclesThroughTheRowsAndCountsEveryCall) {
  for (const bool streaming : {false, true}) {
    arguments.streaming = streaming;
    const size_t first = server.Requests().size() + 1;  // One call is checked beforehand.
    ASSERT_EQ(Bench(), absl::OkStatus());
    const auto requests = server.Requests();
    EXPECT_EQ(report["calls"], requests.size() - first);
    for (size_t i = first; i < requests.size(); ++i) {
      ASSERT_EQ(requests[i].raw_input_contents(0).back(), "abc"[(i - first) % 3]);
    }
  }
}

TEST_F(BenchTest, OpensRealConnections) {
  arguments.concurrency = 7;
  arguments.connections = 5;
  ASSERT_EQ(Bench(), absl::OkStatus());
  EXPECT_EQ(server.ConnectionCount(), 1 + 5);
}

TEST_F(BenchTest, AFixedRateAccountsForTheCallsThatASlowServerHeldBack) {
  server.on_infer = [](const auto&, auto&) {
    absl::SleepFor(absl::Milliseconds(50));
    return absl::OkStatus();
  };
  arguments.rate = 1000;
  arguments.concurrency = 1;
  ASSERT_EQ(Bench(), absl::OkStatus());
  const int calls = report["calls"];
  EXPECT_LE(calls, 4);
  EXPECT_NEAR(calls + report["unsent"].get<int>(), 200, 1);
  // The last call was due within 4 ms of the start, and waited for all the others.
  EXPECT_GE(report["latency_seconds"]["max"], 0.05 * calls - 0.004);
}

TEST_F(BenchTest, CountsErrorsByCodeAndFails) {
  for (const auto& [streaming, code] : {std::pair(false, "NOT_FOUND"), {true, "UNKNOWN"}}) {
    const size_t checked = server.Requests().size() + 1;
    server.on_infer = [&](const auto&, auto&) {
      return server.Requests().size() == checked + 1 ? absl::NotFoundError("gone")
                                                     : absl::OkStatus();
    };
    arguments.streaming = streaming;
    EXPECT_THAT(Bench(), FailsWith("1 calls failed; the first: gone"));
    EXPECT_EQ(report["errors_by_code"], nlohmann::json({{code, 1}}));
  }
}

TEST_F(BenchTest, RetriesOnlyIfAsked) {
  for (const bool retry : {false, true}) {
    const size_t checked = server.Requests().size() + 1;
    server.on_infer = [&](const auto&, auto&) {
      return server.Requests().size() == checked + 1 ? absl::UnavailableError("busy")
                                                     : absl::OkStatus();
    };
    arguments.retry = retry;
    EXPECT_EQ(Bench().ok(), retry);
    EXPECT_EQ(report["errors"], retry ? 0 : 1);
    EXPECT_EQ(report["calls"], server.Requests().size() - checked - 1);
  }
}

TEST_F(BenchTest, ChecksAReplyBeforeTiming) {
  server.on_infer = [](const auto&, auto& reply) {
    reply.mutable_outputs(0)->add_shape(2);
    return absl::OkStatus();
  };
  EXPECT_THAT(Bench(), FailsWith("malformed reply"));
  EXPECT_EQ(server.Requests().size(), 1);
}

TEST_F(BenchTest, MakesRandomInputsOfEveryType) {
  arguments.inputs = {};
  arguments.shapes = {"x:0:3,300"};
  arguments.rows = 100;
  arguments.seconds = 0.001;
  for (const std::string type :
       {"BOOL", "INT16", "UINT64", "FP16", "BF16", "FP32", "FP64", "BYTES"}) {
    server.SetMetadata("inputs {name: 'x:0' datatype: '" + type + "' shape: [-1, 3, -1]}");
    ASSERT_EQ(Bench(), absl::OkStatus()) << type;
    const inference::ModelInferRequest request = server.Requests().back();
    EXPECT_THAT(request.inputs(0).shape(), ElementsAre(100, 3, 300));
    const std::string& raw = request.raw_input_contents(0);
    EXPECT_GT(std::set(raw.begin(), raw.end()).size(), 1) << type;
  }
}

TEST_F(BenchTest, NamesTheMistake) {
  server.SetMetadata("name: 'echo' inputs {name: 'x' datatype: 'FP32' shape: [2, 3, -1]}");
  EXPECT_THAT(Bench(), FailsWith("with --shape x:"));
  for (const char* shape : {"x", "y:3,1", "x:3", "x:4,1", "x:3,0", "x:3,a", "x:2,3,1"}) {
    arguments.shapes = {shape};
    EXPECT_THAT(Bench(), FailsWith(std::string("--shape ") + shape));
  }
  arguments.shapes = {"x:3,1"};
  arguments.rows = 3;
  EXPECT_THAT(Bench(), FailsWith("takes exactly 2"));
  arguments.concurrency = 1;
  arguments.connections = 2;
  EXPECT_THAT(Bench(), FailsWith("cannot keep --connections 2 busy"));
}

}  // namespace
}  // namespace fenc::client

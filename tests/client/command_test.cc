#include <sstream>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "client/cli/command_line.h"
#include "client/files/npy.h"
#include "tests/client/fake_server.h"
#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

absl::StatusOr<Command> Parse(const std::vector<std::string>& words) {
  std::vector<const char*> argv = {"fenc"};
  for (const std::string& word : words) argv.push_back(word.c_str());
  return ParseCommandLine(static_cast<int>(argv.size()), argv.data());
}

TEST(CommandLineTest, TakesConnectionFlagsOnEitherSideOfTheSubcommand) {
  EXPECT_EQ(Parse({"models"}).value().client.address, "127.0.0.1:8001");
  const Command command = Parse({"-u", "a:1", "models", "--timeout-seconds", "0.5"}).value();
  EXPECT_EQ(command.client.address, "a:1");
  EXPECT_EQ(command.client.timeout, absl::Milliseconds(500));
  EXPECT_EQ(Parse({"describe", "models", "--url", "b:2"}).value().client.address, "b:2");
}

TEST(CommandLineTest, NamesTheMistake) {
  EXPECT_THAT(Parse({}), FailsWith("expected a subcommand"));
  EXPECT_THAT(Parse({"modles"}), FailsWith("modles"));
  EXPECT_THAT(Parse({"describe"}), FailsWith(R"(see "fenc describe --help")"));
  EXPECT_THAT(Parse({"describe", "m", "--format", "xml"}), FailsWith("xml"));
  EXPECT_THAT(Parse({"infer", "m", "--input", "a.npy"}), FailsWith("--output"));
  EXPECT_THAT(Parse({"bench", "m", "--shared-memory", "cuda"}), FailsWith("cuda"));
  EXPECT_THAT(Parse({"bench", "m", "--retry", "--streaming"}), FailsWith("excludes"));
  EXPECT_THAT(Parse({"models", "--ca-cert", ""}), FailsWith("--ca-cert: it is empty"));
  EXPECT_THAT(Parse({"models", "--token", "s3cret"}),
              testing::AllOf(FailsWith("use --token-file"), testing::Not(FailsWith("s3cret"))));
  for (const char* seconds : {"0", "-1", "nan", "soon"}) {
    for (const char* flag : {"--seconds", "--rate", "--rows", "--concurrency", "--connections"}) {
      EXPECT_THAT(Parse({"bench", "m", flag, seconds}), FailsWith(flag)) << seconds;
    }
    EXPECT_THAT(Parse({"models", "--timeout-seconds", seconds}), FailsWith("above 0")) << seconds;
  }
}

class CommandTest : public testing::Test {
 protected:
  CommandTest() {
    server.SetMetadata(R"(name: 'echo' versions: '1'
        properties {key: 'fenc.plan' value: '{"models": []}'}
        inputs {name: 'a' datatype: 'FP32' shape: -1} inputs {name: 'a=b' datatype: 'FP32'}
        outputs {name: 'a' datatype: 'FP32' shape: -1} outputs {name: 'a=b' datatype: 'FP32'})");
    folder.Write("1.npy", EncodeNpy(Tensor::FromValues<float>("", {1}, {1}).value()).value());
    folder.Write("2.npy", EncodeNpy(Tensor::FromValues<float>("", {}, {2}).value()).value());
  }

  absl::StatusOr<std::string> Fenc(const std::vector<std::string>& words) const {
    std::ostringstream out;
    absl::Status status = Parse(words).value().run(server.Connect(), out);
    if (!status.ok()) return status;
    return out.str();
  }

  absl::Status Infer(const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs) const {
    std::vector<std::string> words = {"infer", "echo"};
    for (const std::string& input : inputs) words.insert(words.end(), {"--input", input});
    for (const std::string& output : outputs) words.insert(words.end(), {"--output", output});
    return Fenc(words).status();
  }

  FakeServer server;
  ScratchFolder folder;
  const std::vector<std::string> both_inputs = {"a=" + folder.Path("1.npy"),
                                                "a=b=" + folder.Path("2.npy")};
  const std::string x = folder.Path("x.npy");
  const std::string y = folder.Path("y.npy");
};

TEST_F(CommandTest, ModelsPrintsATable) {
  server.SetIndex(R"(models {name: 'echo' version: '1' state: 'READY'}
                     models {name: 'broken' state: 'UNAVAILABLE' reason: 'bad\033[2J'})");
  EXPECT_EQ(Fenc({"models"}).value(),
            "NAME    VERSION  STATE        REASON\n"
            "echo    1        READY\n"
            "broken           UNAVAILABLE  bad\\x1b[2J\n");
}

TEST_F(CommandTest, DescribePrintsTextOrJson) {
  EXPECT_THAT(Fenc({"describe", "echo"}).value(),
              HasSubstr("Inputs\n  a    FP32  [-1]\n  a=b  FP32  []\n"));
  auto json = nlohmann::json::parse(Fenc({"describe", "echo", "--format", "json"}).value());
  EXPECT_EQ(json["inputs"][0].dump(), R"({"datatype":"FP32","name":"a","shape":[-1]})");
  EXPECT_EQ(json["plan"].dump(), R"({"models":[]})");
  EXPECT_THAT(Fenc({"describe", "echo", "--model-version", "2"}), FailsWith("no such model"));
}

TEST_F(CommandTest, InferSavesEachOutputByName) {
  ASSERT_EQ(Infer(both_inputs, {"a=b=" + y, "a=" + x}), absl::OkStatus());
  EXPECT_EQ(folder.Read("x.npy"), folder.Read("1.npy"));
  EXPECT_EQ(folder.Read("y.npy"), folder.Read("2.npy"));
}

TEST_F(CommandTest, InferNeedsNoNameWhereThereIsNoChoice) {
  server.SetMetadata("inputs {name: 'a' datatype: 'FP32'} outputs {name: 'a' datatype: 'FP32'}");
  ASSERT_EQ(Infer({folder.Path("2.npy")}, {x}), absl::OkStatus());
  EXPECT_EQ(folder.Read("x.npy"), folder.Read("2.npy"));
}

TEST_F(CommandTest, InferFindsMistakesBeforeTheCall) {
  server.on_infer = [](const auto&, auto&) { return absl::InternalError("was called"); };
  EXPECT_THAT(Infer(both_inputs, {x}), FailsWith(R"(one of: "a", "a=b")"));
  EXPECT_THAT(Infer(both_inputs, {"c=" + x}), FailsWith(R"(has no output "c")"));
  EXPECT_THAT(Infer(both_inputs, {"a="}), FailsWith("names no file"));
  EXPECT_THAT(Infer(both_inputs, {"a=" + x, "a=" + y}), FailsWith("given twice"));
  EXPECT_THAT(Infer(both_inputs, {"a=" + x, "a=b=" + folder.Path("./x.npy")}),
              FailsWith("two outputs"));
  EXPECT_THAT(Infer(both_inputs, {"a=" + folder.Path("no/x.npy")}), FailsWith("cannot write"));
  EXPECT_THAT(Infer({both_inputs[0]}, {"a=" + x}), FailsWith("add --input a=b=FILE"));
}

TEST_F(CommandTest, InferReplacesNoFileUnlessItCanWriteThemAll) {
  folder.Write("x.npy", "old");
  server.on_infer = [](const auto&, inference::ModelInferResponse& reply) {
    reply.mutable_outputs(1)->set_datatype("BF16");
    reply.mutable_outputs(1)->add_shape(2);
    return absl::OkStatus();
  };
  EXPECT_THAT(Infer(both_inputs, {"a=" + x, "a=b=" + y}), FailsWith("cannot hold BF16"));
  EXPECT_EQ(folder.Read("x.npy"), "old");
  EXPECT_THAT(folder.Names(), ElementsAre("1.npy", "2.npy", "x.npy"));
}

}  // namespace
}  // namespace fenc::client

// Text and unusual replies through `fenc infer` and `fenc verify`, with a server that echoes.

#include <sstream>
#include <string>
#include <utility>

#include <absl/strings/str_cat.h>

#include "client/cli/infer_command.h"
#include "client/cli/verify_command.h"
#include "tests/client/fake_server.h"
#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

using testing::ElementsAre;

class CsvCommandTest : public testing::Test {
 protected:
  // The model has one input and one output, both called x.
  void Serve(const char* datatype, const char* shape = "[-1]") {
    const std::string x = absl::StrCat("{name: 'x' datatype: '", datatype, "' shape: ", shape, "}");
    server.SetMetadata(absl::StrCat("name: 'echo' versions: '1' inputs ", x, " outputs ", x));
  }

  absl::StatusOr<std::string> Infer(const std::string& rows, const RowOptions& options = {}) {
    folder.Write("in.csv", rows);
    absl::Status status = RunInfer(
        server.Connect(), {{"echo"}, {folder.Path("in.csv")}, {folder.Path("out.csv")}, options});
    if (!status.ok()) return status;
    return folder.Read("out.csv");
  }

  absl::Status Verify(const std::string& expected) {
    folder.Write("expect.csv", expected);
    std::ostringstream out;
    return RunVerify(server.Connect(), {{"echo"}, folder.Path("in.csv"), folder.Path("expect.csv")},
                     out);
  }

  FakeServer server;
  ScratchFolder folder;
};

TEST_F(CsvCommandTest, TextSurvivesByteForByte) {
  Serve("BYTES");
  const std::string rows = "x\n007\nNA\nZürich\n\"\"\n\" a \"\n\"a,\"\"b\"\"\r\nc\"\n";
  EXPECT_EQ(Infer(rows).value(), rows);
  EXPECT_EQ(Verify(rows), absl::OkStatus());
}

TEST_F(CsvCommandTest, SpacesAreDataUnlessTheHeaderIsPaddedToo) {
  Serve("BYTES");
  EXPECT_EQ(Infer("n,x\n1, a\n").value(), "x\n\" a\"\n");
  EXPECT_EQ(Infer("n, x\n1, a\n2, \"b \"\n").value(), "x\na\n\"b \"\n");
}

TEST_F(CsvCommandTest, FormulasAreGuardedAndVerifyReadsEitherForm) {
  Serve("BYTES");
  const std::string rows = "x\n=1+1\n+a\n-a\n@a\n'=a\n'a\na=b\n";
  const std::string guarded = Infer(rows).value();
  EXPECT_EQ(guarded, "x\n'=1+1\n'+a\n'-a\n'@a\n''=a\n'a\na=b\n");
  EXPECT_EQ(Verify(guarded), absl::OkStatus());
  EXPECT_EQ(Verify(rows), absl::OkStatus());
  EXPECT_THAT(Verify("x\n=1+1\n+a\n-a\n@a\n=a\na\na=b\n"), FailsWith("2 of 7 rows differ"));
}

TEST_F(CsvCommandTest, TextIsNeverTakenFromAnotherEncodingOrAnUnnamedColumn) {
  Serve("BYTES");
  EXPECT_THAT(Infer("x\n\"a\r\nb\"\r\nZ\xFCrich\n"), FailsWith(R"(line 4, column "x")"));
  EXPECT_THAT(Infer("x\ncaf\xE9\n"), FailsWith("not UTF-8"));
  EXPECT_THAT(Infer("Paris\nRome\n"), FailsWith("--columns"));
  Serve("BYTES", "[-1, 2]");
  EXPECT_THAT(Infer("Paris,FR\nRome,IT\n"), FailsWith("--columns"));
}

TEST_F(CsvCommandTest, EachTypeKeepsItsExtremes) {
  const std::pair<const char*, std::string> cases[] = {
      {"BOOL", "x\ntrue\nfalse\n"},
      {"INT8", "x\n-128\n127\n"},
      {"UINT64", "x\n18446744073709551615\n"},
      {"INT64", "x\n-9223372036854775808\n9007199254740993\n"},
      {"FP32", "x\n0.1\n-0\n1e-45\n3.4028235e+38\n-inf\nNaN\n"},
      {"FP64", "x\n0.30000000000000004\n5e-324\n"}};
  for (const auto& [datatype, rows] : cases) {
    Serve(datatype);
    EXPECT_EQ(Infer(rows).value(), rows);
    EXPECT_EQ(Verify(rows), absl::OkStatus()) << datatype;
  }
  Serve("INT8");
  EXPECT_THAT(Infer("x\n128\n"), FailsWith("out of range"));
  Serve("FP16");
  EXPECT_THAT(Infer("x\n1\n"), FailsWith("use .npy"));
}

TEST_F(CsvCommandTest, ShapesDecideColumnsAndBatches) {
  Serve("INT32", "[-1, -1]");
  EXPECT_THAT(Infer("a,b\n1,2\n"), FailsWith("--columns"));
  EXPECT_EQ(Infer("a,b\n1,2\n", {.columns = {"b", "a"}}).value(), "x_0,x_1\n2,1\n");
  Serve("INT32", "[1, 1]");
  server.on_infer = [](const inference::ModelInferRequest& request, auto&) {
    EXPECT_THAT(request.inputs(0).shape(), ElementsAre(1, 1));
    EXPECT_EQ(request.model_version(), "1");
    return absl::OkStatus();
  };
  EXPECT_EQ(Infer("x\n1\n2\n").value(), "x\n1\n2\n");
}

TEST_F(CsvCommandTest, ABadReplyToALaterBatchLeavesTheOldFile) {
  Serve("INT8");
  folder.Write("out.csv", "old");
  server.on_infer = [](const auto&, inference::ModelInferResponse& reply) {
    return reply.raw_output_contents(0) == "\3" ? absl::InternalError("broke") : absl::OkStatus();
  };
  EXPECT_THAT(Infer("x\n1\n2\n3\n", {.batch_rows = 2}), FailsWith("lines 4 to 4"));
  server.on_infer = [](const auto&, inference::ModelInferResponse& reply) {
    reply.mutable_outputs(0)->set_shape(0, 1);
    reply.mutable_outputs(0)->add_shape(2);
    return absl::OkStatus();
  };
  EXPECT_THAT(Infer("x\n1\n2\n"), FailsWith("not a row for each"));
  EXPECT_EQ(folder.Read("out.csv"), "old");
  EXPECT_THAT(folder.Names(), ElementsAre("in.csv", "out.csv"));
}

}  // namespace
}  // namespace fenc::client

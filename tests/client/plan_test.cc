#include "client/cli/plan.h"

#include <string>

#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

TEST(PlanTest, ShowsEveryPart) {
  const std::string plan = R"({"models": [{
      "name": "m", "version": "3", "warnings": ["slow\u001b"], "added_later": 1,
      "steps": [{"kind": "lookup", "device": "cpu", "nodes": ["ids"]},
                {"kind": "window", "device": "cuda", "layout": "NHWC", "nodes": ["a", "b"]}],
      "tables": [{"name": "ids", "feature": "X[2]", "keys": 100, "key_type": "INT64",
                  "value_type": "FP32", "index": "hash", "device": "cpu", "bytes": 1536}],
      "row_wise": true, "also_on_cpu": false,
      "memory": {"host_bytes": 3221225472, "cuda_bytes": 0}}]})";
  EXPECT_EQ(FormatPlan(plan).value(), R"(
Plan of version 3
  step    lookup on cpu: "ids"
  step    window on cuda, NHWC: "a", "b"
  table   "ids" 100 keys, INT64 to FP32, hash on cpu, 1536 bytes, for feature "X[2]"
  batch   row-wise, so requests may be merged
  memory  3221225472 bytes on the host, 0 on the GPU
  warning slow\x1b
)");
}

TEST(PlanTest, RefusesWhatIsNotAPlan) {
  for (const char* text :
       {"", "{", "[]", "{}", R"({"models": [{"version": "1", "steps": [7]}]})"}) {
    EXPECT_THAT(FormatPlan(text), FailsWith("cannot read the server's plan")) << text;
  }
  const std::string nested = std::string(200'000, '[') + std::string(200'000, ']');
  EXPECT_THAT(FormatPlan(R"({"models": )" + nested + "}"), FailsWith("nested too deeply"));
}

}  // namespace
}  // namespace fenc::client

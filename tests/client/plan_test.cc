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
      "memory": {"host_bytes": 3221225472, "cuda_bytes": 0}}]})";
  EXPECT_EQ(FormatPlan(plan).value(), R"(
Plan of version 3
  STEP  KIND    DEVICE  LAYOUT  NODES
  1     lookup  cpu     -       ids
  2     window  cuda    NHWC    a, b

Tables
  NAME  FEATURE  KEYS  KEY    VALUE  INDEX  DEVICE  SIZE
  ids   X[2]     100   INT64  FP32   hash   cpu     1.5 KiB

Memory
  host  3.0 GiB
  cuda  0 B

Warnings
  slow\x1b
)");
}

TEST(PlanTest, LeavesOutWhatIsEmpty) {
  EXPECT_EQ(FormatPlan(R"({"models": [{"version": "1", "steps": [], "tables": []}]})").value(),
            "\nPlan of version 1\n  no steps\n");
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

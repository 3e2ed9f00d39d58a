#include "server/models/warm_up.h"

#include <gtest/gtest.h>

#include "tests/support/fake_backend.h"
#include "tests/support/graph_builder.h"

namespace fenc {
namespace {

TEST(WarmUp, RunsTheStepsAndMindsOnlyTheDevicesFaults) {
  absl::Status fault;
  int steps = 0;
  const Backends backends{MakeFakeBackend({.before_step = [&](const Step&) {
    ++steps;
    return fault;
  }})};
  GraphBuilder graph;
  const std::string output =
      graph.Add("LabelEncoder", {graph.Input({DataType::kInt64, {kFreeDim}})},
                {{"keys_int64s", Ints({1})}, {"values_int64s", Ints({2})}});
  const auto strict =
      Program::Create(graph.Plan({output}, {.tables = {.unknown_fails = true}}).value(), backends)
          .value();
  const auto executor = Executor::Create(backends).value();
  EXPECT_EQ(WarmUp(*strict, *executor), absl::OkStatus());
  EXPECT_GT(steps, 0);
  fault = absl::InternalError("no kernel image");
  EXPECT_EQ(WarmUp(*strict, *executor), fault);
}

}  // namespace
}  // namespace fenc

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>

#include <gtest/gtest.h>

#include "tests/support/graph_test.h"

namespace fenc {
namespace {

using Build = std::function<std::string(GraphBuilder&, const std::string& x)>;

// The input is [-1, 2, 4, 4].
bool IsProved(const Build& build) {
  GraphBuilder graph;
  const std::string x = graph.Input({DataType::kFp32, {kFreeDim, 2, 4, 4}});
  return graph.Plan({build(graph, x)}).value().plan.row_wise;
}

Build Node(const std::string& op_type, const std::vector<Literal>& constants = {},
           const std::map<std::string, Attribute>& attributes = {}) {
  return [=](GraphBuilder& graph, const std::string& x) {
    std::vector<std::string> inputs = {x};
    for (const Literal& constant : constants) inputs.push_back(graph.Constant(constant));
    return graph.Add(op_type, inputs, attributes);
  };
}

Literal Ones(const Shape& shape) {
  return TensorOf({DataType::kFp32, shape}, std::vector(Product(shape), 1.0));
}

// The number of rows, with sizes before and after it.
std::string SizesWithRows(GraphBuilder& graph, const std::string& x,
                          const std::vector<int64_t>& before, const std::vector<int64_t>& after) {
  const std::string rows = graph.Add("Shape", {x}, {{"end", int64_t{1}}});
  return graph.Add("Concat", {graph.Constant(Ints(before)), rows, graph.Constant(Ints(after))},
                   {{"axis", int64_t{0}}});
}

// The elements count up from the first row's first.
class RowWiseTest : public GraphTest {
 protected:
  std::vector<double> RunRows(const Build& build, int64_t first, int64_t rows) {
    graph = {};
    const std::string output = build(graph, graph.Input({DataType::kFp32, {kFreeDim, 2, 4, 4}}));
    std::vector<double> values(rows * 32);
    std::iota(values.begin(), values.end(), first * 32);
    const GraphResult result =
        Run(output, {TensorOf({DataType::kFp32, {rows, 2, 4, 4}}, values)}, {});
    EXPECT_EQ(result.outcome.status, absl::OkStatus());
    return result.values;
  }
};

std::vector<Build> WorkWithinRows() {
  return {
      Node("Add", {Ones({1, 2, 1, 1})}),
      Node("Mul", {Ones({4})}),
      Node("ReduceMax", {Ints({2, 3})}),
      Node("Transpose", {}, {{"perm", Ints({0, 3, 2, 1})}}),
      Node("Slice", {Ints({1}), Ints({3}), Ints({2})}),
      Node("Gather", {Ints({1, 0})}, {{"axis", int64_t{1}}}),
      Node("Reshape", {Ints({-1, 32})}),
      Node("Reshape", {Ints({0, -1})}),
      Node("Flatten"),
      [](auto& graph, auto& x) {
        return graph.Add("Reshape", {x, SizesWithRows(graph, x, {}, {-1})});
      },
      Node("Pad", {Ints({0, 0, 1, 1, 0, 0, 1, 1})}),
      Node("MaxPool", {}, {{"kernel_shape", Ints({2, 2})}}),
      Node("Conv", {Ones({3, 2, 1, 1})}),
      Node("SpaceToDepth", {}, {{"blocksize", int64_t{2}}}),
      [](auto& graph, auto& x) { return graph.Add("Concat", {x, x}, {{"axis", int64_t{1}}}); },
      [](auto& graph, auto& x) {
        return graph.Add("Reshape", {x, SizesWithRows(graph, x, {}, {8, 4})});
      },
      [](auto& graph, auto& x) {
        return graph.Add("Resize", {x, "", "", SizesWithRows(graph, x, {}, {2, 9, 9})});
      },
  };
}

TEST_P(RowWiseTest, WorkWithinEachRowIsProvedAndDoesNotDependOnTheBatch) {
  const std::vector<Build> builds = WorkWithinRows();
  for (size_t i = 0; i < builds.size(); ++i) {
    EXPECT_TRUE(IsProved(builds[i])) << i;
    std::vector<double> apart;
    for (const auto& [first, rows] : {std::pair{0, 1}, {1, 2}, {3, 197}})
      std::ranges::copy(RunRows(builds[i], first, rows), std::back_inserter(apart));
    EXPECT_EQ(RunRows(builds[i], 0, 200), apart) << i;
  }
}

FENC_TEST_ON(RowWiseTest, EachDevice());

// Each of these has a free first axis at both ends, or is right for some number of rows.
TEST(RowWise, WhateverLooksAcrossRowsOrCountsThemIsNot) {
  const std::vector<Build> builds = {
      Node("Add", {Ones({101, 2, 4, 4})}),
      Node("Reshape", {Ints({-1, 16})}),
      Node("Squeeze"),
      [](auto& graph, auto& x) {
        return graph.Add("Resize", {x, "", "", graph.Constant(Ints({128, 2, 4, 4}))},
                         {{"keep_aspect_ratio_policy", std::string("not_larger")}});
      },
      Node("Reshape", {Ints({101, -1})}),
      Node("Slice", {Ints({0}), Ints({1000}), Ints({0})}),
      Node("Slice", {Ints({-1}), Ints({INT64_MIN}), Ints({0}), Ints({-1})}),
      Node("Pad", {Ints({1, 0, 0, 0, -1, 0, 0, 0})}),
      [](auto& graph, auto& x) {
        return graph.Add("Sub", {x, Node("ReduceMean", {Ints({0})})(graph, x)});
      },
      [](auto& graph, auto& x) { return graph.Add("Concat", {x, x}, {{"axis", int64_t{0}}}); },
      [](auto& graph, auto& x) { return graph.Add("Conv", {x, x}); },
      [](auto& graph, auto& x) {
        const std::string rows =
            graph.Add("Cast", {SizesWithRows(graph, x, {}, {})}, {{"to", int64_t{1}}});
        return graph.Add("Div", {x, rows});
      },
      [](auto& graph, auto& x) {
        return graph.Add("Resize", {x, "", "", SizesWithRows(graph, x, {2, 2}, {4})});
      },
      [](auto& graph, auto& x) {
        return graph.Add("Slice", {x, graph.Constant(Ints({0})), SizesWithRows(graph, x, {}, {}),
                                   graph.Constant(Ints({2}))});
      },
      [](auto& graph, auto& x) {
        const std::string sums =
            Node("ReduceSum", {Ints({1, 2, 3})}, {{"keepdims", int64_t{0}}})(graph, x);
        return graph.Add("Add", {sums, Node("Unsqueeze", {Ints({1})})(graph, sums)});
      },
      [](auto& graph, auto& x) {
        Node("MaxPool", {}, {{"kernel_shape", Ints({2, 2})}})(graph, x);
        return graph.AddOutput();
      },
      [](auto& graph, auto&) { return graph.Constant(Ones({101})); },
  };
  for (size_t i = 0; i < builds.size(); ++i) EXPECT_FALSE(IsProved(builds[i])) << i;
}

}  // namespace
}  // namespace fenc

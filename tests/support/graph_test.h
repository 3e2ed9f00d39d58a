// A fixture that plans a graph and runs one request through it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/runtime/executor.h"
#include "tests/support/graph_builder.h"
#include "tests/support/target_test.h"

namespace fenc {

// Stands for NaN in a GraphResult, so that two of them are equal.
inline constexpr double kNanMarker = 0.123456789;

struct GraphResult {
  Outcome outcome;
  Shape shape;
  std::vector<double> values;
  std::vector<std::string> kinds;
};

Literal TensorOf(const TensorType& type, const std::vector<double>& values);

class GraphTest : public TargetTest {
 protected:
  GraphResult Run(const std::string& output, const std::vector<Literal>& data,
                  PlanOptions options) {
    options.device = GetParam().device;
    return RunAsPlanned(output, data, options);
  }
  GraphResult RunAsPlanned(const std::string& output, const std::vector<Literal>& data,
                           const PlanOptions& options);

  GraphBuilder graph;

 private:
  std::unique_ptr<Executor> executor_;
};

}  // namespace fenc

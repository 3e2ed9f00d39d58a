// `fenc transform`: runs CSV and Parquet files through a model in this process, with no server.
#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>

#include "client/rows/row_stream.h"

namespace fenc::client {

struct TransformArguments {
  std::string model;  // A path.
  std::vector<std::string> inputs;
  std::string output;
  std::vector<std::string> keep;
  std::vector<std::string> outputs;
  std::string device = "cpu";
  RowOptions rows;
};

absl::Status RunTransform(const TransformArguments& arguments);

}  // namespace fenc::client

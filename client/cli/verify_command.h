// `fenc verify`: shows that a served model gives the rows that training gave.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "client/client.h"
#include "client/rows/row_stream.h"

namespace fenc::client {

struct VerifyArguments {
  ModelId model;
  std::string input;
  std::string expect;                       // [NAME=]FILE.
  std::vector<std::string> expect_columns;  // Empty matches the outputs by name.
  // For fractions: training is usually in float64 and serving in float32.
  double rtol = 1e-5;
  double atol = 1e-6;
  RowOptions rows;
};

// Prints the first cells that differ, and fails if any do.
absl::Status RunVerify(const Client& client, const VerifyArguments& arguments, std::ostream& out);

}  // namespace fenc::client

// Prints what a benchmark measured.
#pragma once

#include <cstddef>
#include <string>

#include "client/bench/load.h"

namespace fenc::client {

struct BenchReport {
  size_t request_rows;
  LoadOptions options;
  LoadResult result;
};

std::string ReportAsText(const BenchReport& report);
std::string ReportAsJson(const BenchReport& report);

}  // namespace fenc::client

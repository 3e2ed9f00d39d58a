// Prints what a benchmark measured.

#ifndef FENC_CLIENT_BENCH_REPORT_H_
#define FENC_CLIENT_BENCH_REPORT_H_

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

#endif  // FENC_CLIENT_BENCH_REPORT_H_

// `fenc bench`: measures the throughput and latency of a served model.
#pragma once

#include <cstddef>
#include <ostream>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "client/client.h"
#include "client/csv/options.h"
#include "client/image/options.h"

namespace fenc::client {

struct BenchArguments {
  std::string model;
  std::vector<std::string> inputs;  // Each is [NAME=]FILE.
  std::vector<std::string> shapes;  // Each is NAME:D1,D2.
  size_t rows = 0;                  // Zero chooses, here and in the next two.
  size_t concurrency = 0;
  size_t connections = 0;
  double rate = 0;  // Zero is a closed loop.
  double seconds = 10;
  double warmup_seconds = 1;
  bool streaming = false;
  std::string shared_memory;
  std::string format = "text";
  bool retry = false;
  std::vector<std::string> columns;  // Empty matches a CSV file's columns by name.
  CsvOptions csv;
  ImageOptions images;
};

// Prints the report even if calls failed or a signal cut the run short, and then fails.
absl::Status RunBench(const Client& client, const BenchArguments& arguments, std::ostream& out);

}  // namespace fenc::client

// Finds a file's header, and with it the separator, by the columns that the caller needs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/csv/record_reader.h"

namespace fenc::client {

struct WantedColumns {
  std::vector<std::string> names;
  // Failing the names, a header with exactly as many columns is taken in order. That is a guess, so
  // it suits only columns that are compared, where a wrong one shows as a difference.
  bool or_in_order = false;
  std::string advice;  // What to do if they are not found.
};

struct Header {
  Dialect dialect;
  Record record;
  std::vector<size_t> columns;  // The position of each wanted one.
  bool by_name = true;
  int64_t title_line = 0;  // The first line above it that is not blank, if any.
};

// `head` is the start of the file. Lines above the header, such as a title, are passed over.
absl::StatusOr<Header> FindHeader(const std::string& head, const WantedColumns& wanted);

}  // namespace fenc::client

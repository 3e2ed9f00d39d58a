// Finds the keys that a table holds more than once, in eight bytes a key.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "base/data_type.h"
#include "client/table/source.h"

namespace fenc::client {

// Equal for keys that a model takes as equal. Text is hashed, which is enough for a warning.
uint64_t Fingerprint(const std::string& element, DataType type);

// Given the fingerprint of every key, prints a note if any repeat.
absl::Status ReportDuplicates(const TableSource& source, DataType type,
                              std::vector<uint64_t> prints);

}  // namespace fenc::client

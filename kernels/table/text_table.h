// Tables with string keys.
//
// If every key is short enough to pack into a word, that word is its key. Otherwise each entry is a
// TextRecord in one arena. An ordinary numeric table maps a key's hash to the record's place, and a
// lookup compares the bytes there. Nothing holds an address, so either device can read a copy.
#pragma once

#include <absl/status/statusor.h>

#include "kernels/table/table.h"

namespace fenc {

absl::StatusOr<Table> BuildTextTable(const TableSource& source);

}  // namespace fenc

// Tables with string keys, for the host alone.
//
// If every key is short enough to pack into a word, that word is its key. Otherwise each entry is a
// record in one arena: its value, then its key. An ordinary numeric table maps a key's hash to its
// record, and a lookup compares the bytes there.
#pragma once

#include <absl/status/statusor.h>

#include "kernels/table/table.h"

namespace fenc {

absl::StatusOr<Table> BuildTextTable(const TableSource& source);

}  // namespace fenc

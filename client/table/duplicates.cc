#include "client/table/duplicates.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include <absl/strings/str_format.h>

#include "base/status.h"
#include "client/cli/progress.h"

namespace fenc::client {
uint64_t Fingerprint(const std::string& element, DataType type) {
  if (type == DataType::kBytes) return std::hash<std::string>()(element);
  uint64_t bits = 0;
  std::memcpy(&bits, element.data(), element.size());
  const bool floating = type == DataType::kFp32 || type == DataType::kFp64;
  const bool negative_zero = floating && bits == uint64_t{1} << (8 * element.size() - 1);
  return negative_zero ? 0 : bits;
}

absl::Status ReportDuplicates(const TableSource& source, DataType type,
                              std::vector<uint64_t> prints) {
  std::ranges::sort(prints);
  const auto repeated = std::ranges::adjacent_find(prints);
  if (repeated == prints.end()) return absl::OkStatus();
  const uint64_t example = *repeated;
  const size_t count = std::ranges::unique(prints).size();

  // Finding the lines again costs less than keeping one for every key.
  std::string element;
  std::string where;
  std::string first;
  const auto find_lines = [&](const RowReader& row) {
    FENC_RETURN_IF_ERROR(row.Parse(kKeyColumn, type, element));
    if (!where.empty() || Fingerprint(element, type) != example) return absl::OkStatus();
    if (!first.empty()) where = row.DescribeCell(kKeyColumn);
    if (first.empty()) first = row.DescribeRow();
    return absl::OkStatus();
  };
  FENC_RETURN_IF_ERROR(ScanRows(source, "finding duplicates in", find_lines).status());
  PrintNote(absl::StrFormat(
      "%s repeats %s (%d duplicate %s in all); the first wins, unless duplicate_keys in "
      "fenc.yaml says otherwise",
      where, first, count, count == 1 ? "key" : "keys"));
  return absl::OkStatus();
}

}  // namespace fenc::client

#include "client/files/npy_header.h"

#include <cstdint>
#include <optional>
#include <set>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/files/npy_dtype.h"

namespace fenc::client {
namespace {

absl::Status DamagedError(absl::string_view expected, absl::string_view rest) {
  return absl::InvalidArgumentError(
      absl::StrFormat(R"(damaged header: expected %s at "%.30s"; save the array again)", expected,
                      absl::StripAsciiWhitespace(rest)));
}

absl::Status CheckRank(size_t rank) {
  if (rank <= kMaxNpyRank) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the shape has more than NumPy's ", kMaxNpyRank, " dimensions"));
}

// Each Consume function takes what it reads off the front of `text`.

bool Consume(absl::string_view& text, absl::string_view token) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return absl::ConsumePrefix(&text, token);
}

std::optional<absl::string_view> ConsumeQuoted(absl::string_view& text) {
  for (const absl::string_view quote : {"'", "\""}) {
    if (!Consume(text, quote)) continue;
    const size_t end = text.find(quote);
    if (end == absl::string_view::npos) break;
    const absl::string_view quoted = text.substr(0, end);
    text.remove_prefix(end + 1);
    return quoted;
  }
  return std::nullopt;
}

absl::Status ConsumeDescr(absl::string_view& text, NpyHeader& header) {
  if (Consume(text, "[")) {
    return absl::InvalidArgumentError(
        "holds a structured array (named fields); save each field as an array of its own");
  }
  std::optional<absl::string_view> code = ConsumeQuoted(text);
  if (!code) return DamagedError("a dtype", text);
  header.big_endian = code->starts_with('>');
  if (code->find_first_of("<>|=") == 0) code->remove_prefix(1);
  const absl::StatusOr<NpyDtype> dtype = ParseNpyDtype(*code);
  if (dtype.ok()) header.datatype = dtype->datatype;
  return dtype.status();
}

absl::Status ConsumeOrder(absl::string_view& text, NpyHeader& header) {
  header.fortran_order = Consume(text, "True");
  if (header.fortran_order || Consume(text, "False")) return absl::OkStatus();
  return DamagedError("True or False", text);
}

absl::Status ConsumeShape(absl::string_view& text, NpyHeader& header) {
  if (!Consume(text, "(")) return DamagedError("a shape", text);
  while (!Consume(text, ")")) {
    const absl::string_view digits = text.substr(0, text.find_first_not_of("-0123456789"));
    int64_t dimension = 0;
    if (!absl::SimpleAtoi(digits, &dimension)) return DamagedError("a 64-bit dimension", text);
    text.remove_prefix(digits.size());
    header.shape.push_back(dimension);
    if (absl::Status status = CheckRank(header.shape.size()); !status.ok()) return status;
    Consume(text, "L");  // Python 2 marked long integers.
    Consume(text, ",");
  }
  return absl::OkStatus();
}

absl::Status ConsumeValue(absl::string_view key, absl::string_view& text, NpyHeader& header) {
  if (key == "descr") return ConsumeDescr(text, header);
  if (key == "fortran_order") return ConsumeOrder(text, header);
  if (key == "shape") return ConsumeShape(text, header);
  return DamagedError("descr, fortran_order or shape", key);
}

}  // namespace

absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view text) {
  constexpr size_t kKeyCount = 3;
  if (!Consume(text, "{")) return DamagedError("a dictionary", text);
  NpyHeader header;
  // Writers other than NumPy order the keys as they like.
  std::set<absl::string_view> keys;
  while (keys.size() < kKeyCount) {
    const absl::string_view entry = text;
    const std::optional<absl::string_view> key = ConsumeQuoted(text);
    if (!key || !keys.insert(*key).second || !Consume(text, ":")) {
      return DamagedError("descr, fortran_order and shape, once each,", entry);
    }
    if (absl::Status status = ConsumeValue(*key, text, header); !status.ok()) return status;
    Consume(text, ",");
  }
  if (!Consume(text, "}") || !absl::StripAsciiWhitespace(text).empty()) {
    return DamagedError("its end", text);
  }
  return header;
}

absl::StatusOr<std::string> FormatNpyHeader(DataType datatype, const Shape& shape) {
  const absl::StatusOr<NpyDtype> dtype = NpyDtypeOf(datatype);
  if (!dtype.ok()) return dtype.status();
  if (absl::Status status = CheckRank(shape.size()); !status.ok()) return status;
  return absl::StrFormat("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s%s), }",
                         ElementSize(datatype) == 1 ? "|" : "<", dtype->code,
                         absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "");
}

}  // namespace fenc::client

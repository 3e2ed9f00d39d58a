#include "client/files/npy_header.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include "base/quote.h"
#include "base/status.h"
#include "client/files/npy_dtype.h"

namespace fenc::client {
namespace {

// Python's literals, respelled as JSON's. Python 2 put an L after a long integer.
std::string AsJson(std::string_view python) {
  std::string json = absl::StrReplaceAll(python, {{"\n", " "},
                                                  {"\t", " "},
                                                  {"L", " "},
                                                  {"'", "\""},
                                                  {"(", "["},
                                                  {")", "]"},
                                                  {"True", "true"},
                                                  {"False", "false"}});
  absl::RemoveExtraAsciiWhitespace(&json);
  return absl::StrReplaceAll(json, {{",]", "]"}, {", ]", "]"}, {",}", "}"}, {", }", "}"}});
}

}  // namespace

absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view text) {
  using Json = nlohmann::json;
  Json fields = Json::parse(AsJson(text), nullptr, /*allow_exceptions=*/false);
  const bool has_three = fields.is_object() && fields.size() == 3;
  if (has_three && fields["descr"].is_array()) {
    return Invalid(
        "holds a structured array (named fields); save each field as an array of its own");
  }
  if (!has_three || !fields["descr"].is_string() || !fields["fortran_order"].is_boolean() ||
      !fields["shape"].is_array() ||
      !std::ranges::all_of(fields["shape"], &Json::is_number_integer)) {
    return Invalid("damaged header: expected descr, fortran_order and a shape of 64-bit sizes in ",
                   Quote(text), "; save the array again");
  }
  std::string_view code = fields["descr"].get_ref<const std::string&>();
  const bool big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  FENC_ASSIGN_OR_RETURN(const NpyDtype dtype, ParseNpyDtype(code));
  return NpyHeader{dtype.datatype, big_endian, fields["fortran_order"],
                   fields["shape"].get<Shape>()};
}

absl::StatusOr<std::string> FormatNpyHeader(DataType datatype, const Shape& shape) {
  FENC_ASSIGN_OR_RETURN(const NpyDtype dtype, NpyDtypeOf(datatype));
  return absl::StrFormat("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s%s), }",
                         SizeOf(datatype) == 1 ? "|" : "<", dtype.code, absl::StrJoin(shape, ", "),
                         shape.size() == 1 ? "," : "");
}

}  // namespace fenc::client

#include "client/table/table.h"

#include <bit>
#include <cfloat>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/cli/progress.h"
#include "client/csv/cell.h"
#include "client/csv/number.h"
#include "client/table/column_type.h"
#include "client/table/duplicates.h"
#include "client/table/vectors.h"

namespace fenc::client {
namespace {

struct Outline {
  DataType key_type;
  DataType value_type;
  int64_t rows;
};

absl::StatusOr<DataType> ChooseType(std::optional<DataType> given, const ColumnSurvey& survey,
                                    const char* flag) {
  if (given) return *given;
  FENC_ASSIGN_OR_RETURN(const DataType type, survey.Type(flag));
  if (!survey.first_code().empty()) {
    PrintNote(absl::StrCat(survey.first_code(), " would change as an integer, so the column is",
                           " text; ", flag, " overrides that"));
  }
  return type;
}

absl::StatusOr<Outline> Survey(const TableSource& source) {
  const std::optional<DataType> given_value_type =
      source.value.empty() ? source.value_type.value_or(DataType::kInt64) : source.value_type;
  ColumnSurvey keys;
  ColumnSurvey values;
  const auto add = [&](const RowReader& row) {
    if (!source.key_type) keys.Add(row, kKeyColumn);
    if (!given_value_type) values.Add(row, kValueColumn);
    return absl::OkStatus();
  };
  FENC_ASSIGN_OR_RETURN(const auto reader, ScanRows(source, "checking", add));
  PrintNotes(*reader);
  if (reader->rows_read() == 0) return Invalid(source.path, ": it has no rows below its header");
  Outline outline{.rows = reader->rows_read()};
  FENC_ASSIGN_OR_RETURN(outline.key_type, ChooseType(source.key_type, keys, "--key-type"));
  FENC_ASSIGN_OR_RETURN(outline.value_type, ChooseType(given_value_type, values, "--value-type"));
  if (!given_value_type && outline.value_type == DataType::kUint64)
    outline.value_type = DataType::kInt64;
  return outline;
}

absl::Status SetDefault(const TableSource& source, StoredColumn& column) {
  const DataType type = column.type();
  const bool floating = type == DataType::kFp32 || type == DataType::kFp64;
  const char* standard = type == DataType::kBytes ? "_Unused" : floating ? "-0" : "-1";
  const std::string text = source.default_value.value_or(standard);
  std::string element;
  const bool comma = source.csv.decimal == DecimalMark::kComma && absl::StrContains(text, ',');
  const absl::Status parsed =
      ParseCell(text, type, comma ? DecimalMark::kComma : DecimalMark::kPoint, element);
  if (parsed.ok()) return column.Append(element);
  return Invalid("--default ", Quote(text), " ", parsed.message(), " (the values are ",
                 NameOf(type), ")");
}

absl::Status ParsePosition(const RowReader& row, DataType type, std::string& element) {
  const int64_t position = row.rows_read() - 1;
  constexpr int64_t kExactInFloat = int64_t{1} << 24;
  if (ParseCell(absl::StrCat(position), type, DecimalMark::kPoint, element).ok() &&
      (type != DataType::kFp32 || position <= kExactInFloat)) {
    return absl::OkStatus();
  }
  return Invalid(row.path(), ": ", row.DescribeRow(), ": position ", position, " does not fit in ",
                 NameOf(type), "; widen --value-type");
}

absl::StatusOr<Table> ReadVectorTable(const TableSource& source, const std::string& folder) {
  TableSource keys_alone = source;
  keys_alone.value = "";
  keys_alone.value_type.reset();
  FENC_ASSIGN_OR_RETURN(const Outline outline, Survey(keys_alone));
  StoredColumn keys(outline.key_type, folder);
  std::vector<uint64_t> prints;
  std::string element;
  const auto store_key = [&](const RowReader& row) {
    FENC_RETURN_IF_ERROR(ParseEntry(row, kKeyColumn, outline.key_type, element));
    prints.push_back(Fingerprint(element, outline.key_type));
    return keys.Append(element);
  };
  FENC_RETURN_IF_ERROR(ScanRows(keys_alone, "converting", store_key).status());
  FENC_RETURN_IF_ERROR(ReportDuplicates(keys_alone, outline.key_type, std::move(prints)));

  std::optional<StoredColumn> values;
  const auto store_vector = [&](DataType type, std::string_view vector) {
    if (!values) values.emplace(type, folder);
    return values->Append(vector);
  };
  FENC_ASSIGN_OR_RETURN(const int64_t width, ReadVectors(source, outline.rows, store_vector));
  StoredColumn unknown(values->type(), folder);
  FENC_ASSIGN_OR_RETURN(const std::string vector,
                        ParseVector(source.default_value.value_or("0"), values->type(), width));
  FENC_RETURN_IF_ERROR(unknown.Append(vector));
  return Table{source.input_name,  source.output_name, std::move(keys),
               *std::move(values), std::move(unknown), width,
               source.pooling};
}

}  // namespace

// A rounded key stands for its neighbours too. A value may round, unless it is as long as an ID.
absl::Status ParseEntry(const RowReader& row, size_t column, DataType type, std::string& element) {
  FENC_RETURN_IF_ERROR(row.Parse(column, type, element));
  const bool floating = type == DataType::kFp32 || type == DataType::kFp64;
  if (!floating || !IsWholeNumber(row.cell(column))) return absl::OkStatus();
  const std::string_view digits =
      absl::StripPrefix(absl::StripAsciiWhitespace(row.cell(column)), "-");
  const uint64_t size = ParseNumber<uint64_t>(digits, row.decimal()).value_or(0);
  if (size == 0 || (column == kValueColumn && size <= uint64_t{1} << 53)) return absl::OkStatus();
  const int precision = type == DataType::kFp32 ? FLT_MANT_DIG : DBL_MANT_DIG;
  if (size >> std::countr_zero(size) >> precision == 0) return absl::OkStatus();
  return Invalid(row.DescribeCell(column), " would lose digits as ", NameOf(type),
                 "; make the table with ", column == kKeyColumn ? "--key-type" : "--value-type",
                 " int64 or string");
}

absl::StatusOr<Table> ReadTable(const TableSource& source, const std::string& folder) {
  FENC_ASSIGN_OR_RETURN(const bool has_vectors, HasVectors(source));
  if (has_vectors) return ReadVectorTable(source, folder);
  if (!source.pooling.empty() || source.value_type == DataType::kFp16) {
    return Invalid(
        source.path,
        ": --pool and half are for vectors; give --vectors, or a column of lists as --value");
  }
  FENC_ASSIGN_OR_RETURN(const Outline outline, Survey(source));
  Table table{.input_name = source.input_name,
              .output_name = source.output_name,
              .keys = {outline.key_type, folder},
              .values = {outline.value_type, folder},
              .default_value = {outline.value_type, folder}};
  FENC_RETURN_IF_ERROR(SetDefault(source, table.default_value));

  std::vector<uint64_t> prints;
  prints.reserve(outline.rows);
  std::string element;
  const auto store = [&](const RowReader& row) {
    FENC_RETURN_IF_ERROR(ParseEntry(row, kKeyColumn, outline.key_type, element));
    FENC_RETURN_IF_ERROR(table.keys.Append(element));
    prints.push_back(Fingerprint(element, outline.key_type));
    FENC_RETURN_IF_ERROR(source.value.empty()
                             ? ParsePosition(row, outline.value_type, element)
                             : ParseEntry(row, kValueColumn, outline.value_type, element));
    return table.values.Append(element);
  };
  FENC_RETURN_IF_ERROR(ScanRows(source, "converting", store).status());
  FENC_RETURN_IF_ERROR(ReportDuplicates(source, outline.key_type, std::move(prints)));
  return table;
}

}  // namespace fenc::client

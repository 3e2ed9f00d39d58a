#include "client/rows/arrow_batch.h"

#include <cstring>
#include <utility>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <nlohmann/json.hpp>

#include "base/quote.h"
#include "base/status.h"
#include "client/csv/number.h"

namespace fenc::client {
namespace {

// The type in which Cells shows a column of Arrow's, and the Arrow type to cast it to first.
std::pair<DataType, std::shared_ptr<arrow::DataType>> CellTypeOf(
    const std::shared_ptr<arrow::DataType>& type) {
  // clang-format off
  switch (type->id()) {
    case arrow::Type::BOOL: return {DataType::kBool, arrow::uint8()};
    case arrow::Type::INT8: return {DataType::kInt8, type};
    case arrow::Type::INT16: return {DataType::kInt16, type};
    case arrow::Type::INT32: return {DataType::kInt32, type};
    case arrow::Type::INT64: return {DataType::kInt64, type};
    case arrow::Type::UINT8: return {DataType::kUint8, type};
    case arrow::Type::UINT16: return {DataType::kUint16, type};
    case arrow::Type::UINT32: return {DataType::kUint32, type};
    case arrow::Type::UINT64: return {DataType::kUint64, type};
    case arrow::Type::HALF_FLOAT: case arrow::Type::FLOAT: return {DataType::kFp32, arrow::float32()};
    case arrow::Type::DOUBLE: return {DataType::kFp64, type};
    case arrow::Type::DICTIONARY: return CellTypeOf(static_cast<const arrow::DictionaryType&>(*type).value_type());
    case arrow::Type::BINARY: case arrow::Type::LARGE_BINARY: case arrow::Type::BINARY_VIEW:
    case arrow::Type::FIXED_SIZE_BINARY: return {DataType::kBytes, arrow::large_binary()};
    default: return {DataType::kBytes, arrow::large_utf8()};
  }
  // clang-format on
}

template <typename Builder>
absl::Status AppendNumber(const std::string& element, arrow::ArrayBuilder& builder) {
  typename Builder::value_type value{};
  std::memcpy(&value, element.data(), sizeof(value));
  return FromArrow(static_cast<Builder&>(builder).Append(value));
}

absl::Status AppendCell(const RowReader& reader, size_t column, DataType type,
                        arrow::ArrayBuilder& builder) {
  if (type != DataType::kBytes && IsMissing(reader.cell(column)))
    return FromArrow(builder.AppendNull());
  std::string element;
  FENC_RETURN_IF_ERROR(reader.Parse(column, type, element));
  if (type == DataType::kInt64) return AppendNumber<arrow::Int64Builder>(element, builder);
  if (type == DataType::kFp64) return AppendNumber<arrow::DoubleBuilder>(element, builder);
  return FromArrow(element.empty() ? builder.AppendNull()
                                   : static_cast<arrow::StringBuilder&>(builder).Append(element));
}

// pandas notes its own types, such as nullable integers, in a file's metadata. Only the notes on
// this schema's columns are kept, as an output may have the name of a column that was dropped.
std::shared_ptr<arrow::KeyValueMetadata> PandasNotesOn(const arrow::Schema& schema) {
  using Json = nlohmann::json;
  if (schema.num_fields() == 0 || schema.metadata() == nullptr) return nullptr;
  Json notes = Json::parse(schema.metadata()->Get("pandas").ValueOr(""), nullptr,
                           /*allow_exceptions=*/false);
  if (!notes.is_object()) return nullptr;
  Json columns = Json::array();
  for (const Json& column : notes["columns"]) {
    const auto name = column.find("field_name");
    if (name != column.end() && name->is_string() &&
        schema.GetFieldIndex(name->get<std::string>()) >= 0) {
      columns.push_back(column);
      columns.back()["name"] = *name;
    }
  }
  const Json kept = {{"columns", columns},
                     {"index_columns", Json::array()},
                     {"column_indexes", Json::array()},
                     {"pandas_version", notes["pandas_version"]}};
  return arrow::key_value_metadata({"pandas"}, {kept.dump()});
}

// Such as a period, which is stored as a count that means nothing alone.
bool IsPandasOwnType(const arrow::Field& field) {
  return field.metadata() != nullptr &&
         field.metadata()->Get("ARROW:extension:name").ValueOr("").starts_with("pandas.");
}

}  // namespace

absl::Status FromArrow(const arrow::Status& status) {
  if (status.ok()) return absl::OkStatus();
  return status.IsOutOfMemory() ? absl::ResourceExhaustedError(status.message())
                                : Invalid(status.message());
}

int64_t RowsOf(const ArrowBatch& batch) { return batch->num_rows(); }

std::vector<std::string> NamesOf(const ArrowBatch& batch) { return batch->schema()->field_names(); }

ArrowBatch ColumnsFrom(const ArrowBatch& batch, size_t first) {
  const auto skipped = static_cast<ptrdiff_t>(first);
  const arrow::FieldVector& fields = batch->schema()->fields();
  return arrow::RecordBatch::Make(
      arrow::schema(arrow::FieldVector(fields.begin() + skipped, fields.end()),
                    batch->schema()->metadata()),
      batch->num_rows(),
      arrow::ArrayVector(batch->columns().begin() + skipped, batch->columns().end()));
}

absl::StatusOr<std::vector<frames::Column>> FrameColumnsOf(const ArrowBatch& batch, size_t count) {
  std::vector<frames::Column> columns;
  for (int i = 0; std::cmp_less(i, count); ++i) {
    ArrowSchema schema{};
    ArrowArray array{};
    FENC_RETURN_IF_ERROR(FromArrow(arrow::ExportField(*batch->schema()->field(i), &schema)));
    FENC_RETURN_IF_ERROR(FromArrow(arrow::ExportArray(*batch->column(i), &array)));
    FENC_ASSIGN_OR_RETURN(frames::Column column,
                          frames::Column::FromArray(batch->column_name(i), schema, array));
    columns.push_back(std::move(column));
  }
  return columns;
}

absl::StatusOr<ArrowBatch> ReadLastColumns(RowReader& reader, std::span<const std::string> names,
                                           std::span<const DataType> types) {
  const size_t first = reader.column_count() - types.size();
  arrow::FieldVector fields;
  std::vector<std::unique_ptr<arrow::ArrayBuilder>> builders;
  for (const DataType type : types) {
    const auto& stored = type == DataType::kInt64  ? arrow::int64()
                         : type == DataType::kFp64 ? arrow::float64()
                                                   : arrow::utf8();
    fields.push_back(arrow::field(names[fields.size()], stored));
    FENC_RETURN_IF_ERROR(FromArrow(arrow::MakeBuilder(stored).Value(&builders.emplace_back())));
  }
  int64_t rows = 0;
  for (;; ++rows) {
    FENC_ASSIGN_OR_RETURN(const bool more, reader.Next());
    if (!more) break;
    for (size_t i = 0; i < types.size(); ++i)
      FENC_RETURN_IF_ERROR(AppendCell(reader, first + i, types[i], *builders[i]));
  }
  arrow::ArrayVector columns(types.size());
  for (size_t i = 0; i < types.size(); ++i)
    FENC_RETURN_IF_ERROR(FromArrow(builders[i]->Finish(&columns[i])));
  return arrow::RecordBatch::Make(arrow::schema(fields), rows, columns);
}

absl::StatusOr<ArrowBatch> Join(const ArrowBatch& kept, const frames::OutputFrame& outputs) {
  ArrowSchema schema{};
  ArrowArray array{};
  outputs.Export(schema, array);
  ArrowBatch made;
  FENC_RETURN_IF_ERROR(FromArrow(arrow::ImportRecordBatch(&array, &schema).Value(&made)));
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  for (const ArrowBatch& part : {kept, made}) {
    for (int i = 0; i < part->num_columns(); ++i) {
      const std::string& name = part->column_name(i);
      if (part == kept && made->schema()->GetFieldIndex(name) >= 0) {
        return Invalid("--keep has ", Quote(name),
                       ", which is also an output's column; rename one");
      }
      fields.push_back(part->schema()->field(i)->WithNullable(true));
      columns.push_back(part->column(i));
    }
  }
  return arrow::RecordBatch::Make(arrow::schema(fields, PandasNotesOn(*kept->schema())),
                                  outputs.rows, columns);
}

absl::StatusOr<Cells> Cells::Of(const ArrowBatch& batch) {
  Cells cells;
  for (int i = 0; i < batch->num_columns(); ++i) {
    const auto [type, stored] = CellTypeOf(batch->column(i)->type());
    std::shared_ptr<arrow::Array> array;
    if (IsPandasOwnType(*batch->schema()->field(i))) {
      return Invalid("column ", Quote(batch->column_name(i)),
                     " holds pandas's periods or intervals, which no cell can hold");
    }
    if (!arrow::compute::Cast(*batch->column(i), stored).Value(&array).ok()) {
      return Invalid("column ", Quote(batch->column_name(i)), " holds ",
                     batch->column(i)->type()->ToString(), ", which no cell can hold");
    }
    cells.memory.push_back(array);
    OutputColumn& column = cells.columns.emplace_back(
        OutputColumn{batch->column_name(i), type, std::vector<std::string_view>(array->length())});
    const int size = SizeOf(type);
    for (int64_t row = 0; row < array->length(); ++row) {
      if (array->IsNull(row)) continue;
      const std::string_view element =
          type == DataType::kBytes
              ? static_cast<const arrow::LargeBinaryArray&>(*array).GetView(row)
              : std::string_view(array->data()->GetValues<char>(1, (array->offset() + row) * size),
                                 size);
      column.elements[row] = element.empty() ? "" : element;
    }
  }
  return cells;
}

}  // namespace fenc::client

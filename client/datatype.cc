#include "client/datatype.h"

#include "absl/status/status.h"
#include "absl/strings/str_format.h"

namespace fenc::client {
namespace {

struct DataTypeInfo {
  DataType type;
  absl::string_view name;
  size_t size;
};

constexpr DataTypeInfo kDataTypes[] = {
    {DataType::kBool, "BOOL", 1},     {DataType::kInt8, "INT8", 1},
    {DataType::kInt16, "INT16", 2},   {DataType::kInt32, "INT32", 4},
    {DataType::kInt64, "INT64", 8},   {DataType::kUint8, "UINT8", 1},
    {DataType::kUint16, "UINT16", 2}, {DataType::kUint32, "UINT32", 4},
    {DataType::kUint64, "UINT64", 8}, {DataType::kFp16, "FP16", 2},
    {DataType::kBf16, "BF16", 2},     {DataType::kFp32, "FP32", 4},
    {DataType::kFp64, "FP64", 8},     {DataType::kBytes, "BYTES", 0},
};

DataTypeInfo InfoOf(DataType type) {
  for (const DataTypeInfo& info : kDataTypes) {
    if (info.type == type) return info;
  }
  return {type, "INVALID", 0};
}

}  // namespace

absl::string_view DataTypeName(DataType type) { return InfoOf(type).name; }

size_t ElementSize(DataType type) { return InfoOf(type).size; }

absl::StatusOr<DataType> ParseDataType(absl::string_view name) {
  for (const DataTypeInfo& info : kDataTypes) {
    if (info.name == name) return info.type;
  }
  return absl::InvalidArgumentError(absl::StrFormat(R"(unknown datatype "%s")", name));
}

}  // namespace fenc::client

#include "client/files/npy_dtype.h"

#include <absl/strings/match.h>

#include "base/quote.h"
#include "base/status.h"

namespace fenc::client {
namespace {

constexpr NpyDtype kDtypes[] = {
    {DataType::kBool, "b1", "bool"},     {DataType::kInt8, "i1", "int8"},
    {DataType::kInt16, "i2", "int16"},   {DataType::kInt32, "i4", "int32"},
    {DataType::kInt64, "i8", "int64"},   {DataType::kUint8, "u1", "uint8"},
    {DataType::kUint16, "u2", "uint16"}, {DataType::kUint32, "u4", "uint32"},
    {DataType::kUint64, "u8", "uint64"}, {DataType::kFp16, "f2", "float16"},
    {DataType::kFp32, "f4", "float32"},  {DataType::kFp64, "f8", "float64"},
};

}  // namespace

absl::StatusOr<NpyDtype> NpyDtypeOf(DataType datatype) {
  for (const NpyDtype& dtype : kDtypes) {
    if (dtype.datatype == datatype) return dtype;
  }
  return Invalid("a .npy file cannot hold ", NameOf(datatype),
                 "; use the client library or tritonclient");
}

absl::StatusOr<NpyDtype> ParseNpyDtype(std::string_view code) {
  for (const NpyDtype& dtype : kDtypes) {
    if (dtype.code == code) return dtype;
  }
  if (absl::StartsWith(code, "O")) {
    return Invalid(
        "holds pickled Python objects (dtype object); convert it to numbers with astype() before "
        "saving");
  }
  if (absl::StartsWith(code, "U") || absl::StartsWith(code, "S")) {
    return Invalid("holds strings (dtype ", Quote(code),
                   "); send those with the client library or tritonclient");
  }
  return Invalid("dtype ", Quote(code),
                 " is not supported; use astype() to get bool, an integer type, or float16, "
                 "float32 or float64");
}

}  // namespace fenc::client

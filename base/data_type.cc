#include "base/data_type.h"

#include <array>

namespace fenc {
namespace {

struct Traits {
  const char* name = nullptr;
  int size = 0;
};

constexpr Traits TraitsOf(DataType type) {
  // clang-format off
  switch (type) {
    case DataType::kBool: return {"BOOL", 1};
    case DataType::kInt8: return {"INT8", 1};
    case DataType::kInt16: return {"INT16", 2};
    case DataType::kInt32: return {"INT32", 4};
    case DataType::kInt64: return {"INT64", 8};
    case DataType::kUint8: return {"UINT8", 1};
    case DataType::kUint16: return {"UINT16", 2};
    case DataType::kUint32: return {"UINT32", 4};
    case DataType::kUint64: return {"UINT64", 8};
    case DataType::kFp16: return {"FP16", 2};
    case DataType::kBf16: return {"BF16", 2};
    case DataType::kFp32: return {"FP32", 4};
    case DataType::kFp64: return {"FP64", 8};
    case DataType::kBytes: return {"BYTES", sizeof(const char*)};
  }
  // clang-format on
  return {"INVALID", 0};
}

// The enumerators are numbered from zero, so this finds them all without listing them again.
constexpr auto kAllDataTypes = [] {
  constexpr size_t kCount = [] {
    size_t count = 0;
    while (TraitsOf(static_cast<DataType>(count)).size > 0) ++count;
    return count;
  }();
  std::array<DataType, kCount> all{};
  for (size_t i = 0; i < kCount; ++i) all[i] = static_cast<DataType>(i);
  return all;
}();

}  // namespace

std::span<const DataType> AllDataTypes() { return kAllDataTypes; }

int SizeOf(DataType type) { return TraitsOf(type).size; }

const char* NameOf(DataType type) { return TraitsOf(type).name; }

std::optional<DataType> DataTypeNamed(std::string_view name) {
  for (const DataType type : kAllDataTypes) {
    if (name == NameOf(type)) return type;
  }
  return std::nullopt;
}

}  // namespace fenc

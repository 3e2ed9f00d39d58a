// The element types of tensors, with their names, sizes and C++ counterparts.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace fenc {

enum class DataType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFp16,
  kFp32,
  kFp64,
  kBytes,  // Strings, which need not be text. See text.h.
  kBf16,   // The engine can only cast to it, for an output.
};

std::span<const DataType> AllDataTypes();

constexpr bool IsFloat(DataType type) {
  return type == DataType::kFp16 || type == DataType::kFp32 || type == DataType::kFp64 ||
         type == DataType::kBf16;
}

constexpr bool IsInteger(DataType type) {
  return !IsFloat(type) && type != DataType::kBytes && type != DataType::kBool;
}

// Bytes in one element. For kBytes, that is the pointer by which the engine refers to a string.
int SizeOf(DataType type);

// The inference protocol's spelling, such as "FP32". Messages use it too.
const char* NameOf(DataType type);
std::optional<DataType> DataTypeNamed(std::string_view name);

// The type whose elements are a `T`, if there is one.
template <typename T>
inline constexpr std::optional<DataType> kDataTypeOf = std::nullopt;

// clang-format off
template <> inline constexpr std::optional<DataType> kDataTypeOf<bool> = DataType::kBool;
template <> inline constexpr std::optional<DataType> kDataTypeOf<int8_t> = DataType::kInt8;
template <> inline constexpr std::optional<DataType> kDataTypeOf<int16_t> = DataType::kInt16;
template <> inline constexpr std::optional<DataType> kDataTypeOf<int32_t> = DataType::kInt32;
template <> inline constexpr std::optional<DataType> kDataTypeOf<int64_t> = DataType::kInt64;
template <> inline constexpr std::optional<DataType> kDataTypeOf<uint8_t> = DataType::kUint8;
template <> inline constexpr std::optional<DataType> kDataTypeOf<uint16_t> = DataType::kUint16;
template <> inline constexpr std::optional<DataType> kDataTypeOf<uint32_t> = DataType::kUint32;
template <> inline constexpr std::optional<DataType> kDataTypeOf<uint64_t> = DataType::kUint64;
template <> inline constexpr std::optional<DataType> kDataTypeOf<float> = DataType::kFp32;
template <> inline constexpr std::optional<DataType> kDataTypeOf<double> = DataType::kFp64;
// clang-format on

template <typename T>
concept Element = kDataTypeOf<T>.has_value();

}  // namespace fenc

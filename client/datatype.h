// The element types of the protocol, with their names, sizes and C++ counterparts.

#ifndef FENC_CLIENT_DATATYPE_H_
#define FENC_CLIENT_DATATYPE_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace fenc::client {

enum class DataType {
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
  kBf16,
  kFp32,
  kFp64,
  kBytes,
};

// The protocol's spelling, such as "FP32".
absl::string_view DataTypeName(DataType type);
absl::StatusOr<DataType> ParseDataType(absl::string_view name);

// Zero for kBytes, whose elements vary in length.
size_t ElementSize(DataType type);

// The datatype whose elements are a `T`, if there is one.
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

}  // namespace fenc::client

#endif  // FENC_CLIENT_DATATYPE_H_

// The element types of tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace fenc {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
  kString,  // See text.h.
};

constexpr bool IsFloat(DType type) {
  return type == DType::kFloat16 || type == DType::kFloat32 || type == DType::kFloat64;
}

// Bytes in one element.
int SizeOf(DType type);

// The inference protocol's spelling, such as "FP32". Messages use it too.
const char* NameOf(DType type);
std::optional<DType> DTypeNamed(std::string_view name);

}  // namespace fenc

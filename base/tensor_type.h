// A tensor's element type and shape, and the one place where its sizes are checked and multiplied.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "base/data_type.h"

namespace fenc {

// Outermost dimension first. A dimension is a size, or kFreeDim if each call chooses it.
using Shape = absl::InlinedVector<int64_t, 6>;
inline constexpr int64_t kFreeDim = -1;
inline constexpr int kMaxTensorRank = 32;

struct TensorType {
  bool operator==(const TensorType&) const = default;
  int rank() const { return static_cast<int>(shape.size()); }

  DataType dtype = DataType::kFp32;
  Shape shape;
  bool any_rank = false;  // The model declares no shape; `shape` is then empty.
};

// The product of sizes that ByteSize has accepted.
int64_t Product(std::span<const int64_t> sizes);

// Refuses negative sizes, and shapes whose other sizes are absurd even if one is zero. Past this
// check, products of a tensor's sizes cannot overflow.
absl::StatusOr<int64_t> ByteSize(const TensorType& type);

// The same check for a type that may have free dimensions.
absl::Status CheckSize(TensorType type);

// Whether a tensor of type `actual` is one of the `declared` type.
bool Matches(const TensorType& declared, const TensorType& actual);

// Such as "[-1, 26]".
std::string FormatShape(std::span<const int64_t> shape);

// Such as "INT64 [-1, 26]".
std::string ToString(const TensorType& type);

}  // namespace fenc

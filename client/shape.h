// A tensor's dimensions, and the one place where they are multiplied.

#ifndef FENC_CLIENT_SHAPE_H_
#define FENC_CLIENT_SHAPE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace fenc::client {

// Outermost dimension first. Empty for a scalar.
using Shape = std::vector<int64_t>;

// For example "[32, 3]".
std::string FormatShape(const Shape& shape);

// Fails on a negative dimension or an absurd size. The result times any element size fits int64_t.
absl::StatusOr<size_t> CountElements(const Shape& shape);

}  // namespace fenc::client

#endif  // FENC_CLIENT_SHAPE_H_

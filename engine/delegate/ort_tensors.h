// Tensors to and from ONNX Runtime.
#pragma once

#include <absl/status/statusor.h>

#include "engine/delegate/ort_api.h"
#include "engine/graph/literal.h"

namespace fenc::ort {

// Numbers are not copied, so they must outlive the result.
absl::StatusOr<Owned<OrtValue>> ToOrt(const Literal& tensor, Allowance& allowance);

// The value has the tensor's type and shape.
absl::Status CopyTo(OrtValue* value, const Literal& tensor, Allowance& allowance);

// A size that is not known is kFreeDim.
absl::StatusOr<TensorType> TypeOf(const OrtTensorTypeAndShapeInfo* info);
absl::StatusOr<TensorType> TypeOf(const OrtValue* value);

// A view of the value's numbers, or a copy of its strings.
absl::StatusOr<Literal> ViewOf(const OrtValue* value, Allowance& allowance);

}  // namespace fenc::ort

#include "engine/delegate/ort_tensors.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/text.h"
#include "kernels/core/text_ref.h"

namespace fenc::ort {

absl::StatusOr<Owned<OrtValue>> ToOrt(const Literal& tensor, Allowance& allowance) {
  const Environment& environment = *TheEnvironment();
  const auto type = static_cast<ONNXTensorElementDataType>(OnnxCodeOf(tensor.type.dtype));
  const Shape& shape = tensor.type.shape;
  OrtValue* made = nullptr;
  if (tensor.type.dtype != DataType::kBytes && tensor.size() > 0) {
    FENC_RETURN_IF_ERROR(FENC_ORT(CreateTensorWithDataAsOrtValue, environment.memory,
                                  tensor.data.data(), tensor.data.size(), shape.data(),
                                  shape.size(), type, &made));
    return Owned<OrtValue>(made, Api().ReleaseValue);
  }
  FENC_RETURN_IF_ERROR(FENC_ORT(CreateTensorAsOrtValue, environment.allocator, shape.data(),
                                shape.size(), type, &made));
  Owned<OrtValue> value(made, Api().ReleaseValue);
  FENC_RETURN_IF_ERROR(CopyTo(made, tensor, allowance));
  return value;
}

absl::Status CopyTo(OrtValue* value, const Literal& tensor, Allowance& allowance) {
  if (tensor.type.dtype != DataType::kBytes) {
    void* data = nullptr;
    FENC_RETURN_IF_ERROR(FENC_ORT(GetTensorMutableData, value, &data));
    std::copy_n(tensor.data.data(), tensor.size() * SizeOf(tensor.type.dtype),
                static_cast<std::byte*>(data));
    return absl::OkStatus();
  }
  for (size_t i = 0; const Word word : tensor.values<Word>()) {
    const std::string_view text = fenc::ViewOf(TextOfWord(word));
    // A shorter one lies inside its std::string, which is counted.
    if (text.size() >= sizeof(std::string) / 2)
      FENC_RETURN_IF_ERROR(allowance.Take(std::ssize(text)));
    char* room = nullptr;
    FENC_RETURN_IF_ERROR(
        FENC_ORT(GetResizedStringTensorElementBuffer, value, i++, text.size(), &room));
    text.copy(room, text.size());
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorType> TypeOf(const OrtTensorTypeAndShapeInfo* info) {
  ONNXTensorElementDataType code{};
  size_t rank = 0;
  FENC_RETURN_IF_ERROR(FENC_ORT(GetTensorElementType, info, &code));
  FENC_RETURN_IF_ERROR(FENC_ORT(GetDimensionsCount, info, &rank));
  TensorType type{.shape = Shape(rank)};
  FENC_ASSIGN_OR_RETURN(
      type.dtype, code == OnnxCodeOf(DataType::kBf16) ? DataType::kBf16 : DataTypeOfOnnxCode(code));
  FENC_RETURN_IF_ERROR(FENC_ORT(GetDimensions, info, type.shape.data(), rank));
  FENC_RETURN_IF_ERROR(CheckSize(type));
  return type;
}

absl::StatusOr<TensorType> TypeOf(const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  FENC_RETURN_IF_ERROR(FENC_ORT(GetTensorTypeAndShape, value, &info));
  const Owned<OrtTensorTypeAndShapeInfo> owned(info, Api().ReleaseTensorTypeAndShapeInfo);
  return TypeOf(info);
}

absl::StatusOr<Literal> ViewOf(const OrtValue* value, Allowance& allowance) {
  FENC_ASSIGN_OR_RETURN(const TensorType type, TypeOf(value));
  const int64_t count = Product(type.shape);
  if (count == 0) return Literal{type};
  if (type.dtype != DataType::kBytes) {
    void* data = nullptr;
    FENC_RETURN_IF_ERROR(FENC_ORT(GetTensorMutableData, const_cast<OrtValue*>(value), &data));
    return Literal{type, HostBuffer::Adopt(nullptr, data, count * SizeOf(type.dtype))};
  }
  size_t size = 0;
  FENC_RETURN_IF_ERROR(FENC_ORT(GetStringTensorDataLength, value, &size));
  if (size > INT32_MAX) return absl::ResourceExhaustedError("an output has over 2 GiB of text");
  FENC_RETURN_IF_ERROR(allowance.Take(static_cast<int64_t>(size) +
                                      count * (kTextHeaderBytes + int64_t{sizeof(Text)})));
  std::string joined(size, '\0');
  std::vector<size_t> starts(count + 1, size);
  FENC_RETURN_IF_ERROR(
      FENC_ORT(GetStringTensorContent, value, joined.data(), size, starts.data(), count));
  std::vector<std::string_view> texts(count);
  for (int64_t i = 0; i < count; ++i)
    texts[i] = std::string_view(joined).substr(starts[i], starts[i + 1] - starts[i]);
  return Literal::Texts(texts, type.shape);
}

}  // namespace fenc::ort

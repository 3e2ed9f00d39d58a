// ONNX Runtime divides integers as the processor does, which ends the process for a divisor of 0,
// and for the lowest integer over -1.

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "base/status.h"
#include "engine/delegate/mend_nodes.h"
#include "engine/delegate/ort_tensors.h"

namespace fenc::ort {
namespace {

bool Has(const Literal& integers, Word wanted) {
  for (int64_t i = 0; i < integers.size(); ++i) {
    if (LoadWord(integers.type.dtype, integers.data.data(), i) == wanted) return true;
  }
  return false;
}

absl::StatusOr<Literal> InputOf(const OrtKernelContext* context, size_t position) {
  const OrtValue* value = nullptr;
  FENC_RETURN_IF_ERROR(FENC_ORT(KernelContext_GetInput, context, position, &value));
  Allowance none(nullptr);
  return ViewOf(value, none);
}

absl::Status CheckDivisor(OrtKernelContext* context) {
  FENC_ASSIGN_OR_RETURN(const Literal dividend, InputOf(context, 0));
  FENC_ASSIGN_OR_RETURN(const Literal divisor, InputOf(context, 1));
  const DataType type = divisor.type.dtype;
  if (IsInteger(type) && Has(divisor, 0)) return Invalid("an integer is divided by 0");
  if ((type == DataType::kInt32 || type == DataType::kInt64) && Has(divisor, -1) &&
      Has(dividend, type == DataType::kInt32 ? INT32_MIN : INT64_MIN))
    return Invalid("the lowest ", NameOf(type), " may be divided by -1");
  const Shape& shape = divisor.type.shape;
  OrtValue* output = nullptr;
  void* data = nullptr;
  FENC_RETURN_IF_ERROR(
      FENC_ORT(KernelContext_GetOutput, context, 0, shape.data(), shape.size(), &output));
  FENC_RETURN_IF_ERROR(FENC_ORT(GetTensorMutableData, output, &data));
  std::copy_n(divisor.data.data(), divisor.data.size(), static_cast<std::byte*>(data));
  return absl::OkStatus();
}

// For one type of element.
struct Operator : OrtCustomOp {
  explicit Operator(DataType dtype)
      : OrtCustomOp{}, type(static_cast<ONNXTensorElementDataType>(OnnxCodeOf(dtype))) {
    version = 8;  // In it these are all of its functions.
    CreateKernel = [](const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*) -> void* {
      return nullptr;
    };
    KernelDestroy = [](void*) {};
    GetName = [](const OrtCustomOp*) { return kCheckDivisor; };
    GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
    GetInputTypeCount = [](const OrtCustomOp*) { return size_t{2}; };
    GetOutputTypeCount = [](const OrtCustomOp*) { return size_t{1}; };
    GetInputType = GetOutputType = [](const OrtCustomOp* self, size_t) {
      return static_cast<const Operator*>(self)->type;
    };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
    KernelCompute = [](void*, OrtKernelContext* context) {
      if (const absl::Status status = CheckDivisor(context); !status.ok())
        throw std::domain_error(std::string(status.message()));
    };
  }

  ONNXTensorElementDataType type;
};

}  // namespace

absl::StatusOr<OrtCustomOpDomain*> MakeOwnDomain() {
  using enum DataType;
  OrtCustomOpDomain* domain = nullptr;
  FENC_RETURN_IF_ERROR(FENC_ORT(CreateCustomOpDomain, kOwnDomain, &domain));
  for (const DataType type :
       {kFp16, kFp32, kFp64, kInt8, kInt16, kInt32, kInt64, kUint8, kUint16, kUint32, kUint64})
    FENC_RETURN_IF_ERROR(FENC_ORT(CustomOpDomain_Add, domain, new Operator(type)));
  return domain;
}

}  // namespace fenc::ort

#include "engine/delegate/guards.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "base/status.h"
#include "engine/delegate/ort_tensors.h"
#include "engine/ops/primitives.h"
#include "kernels/core/function.h"
#include "kernels/core/text_ref.h"

namespace fenc::ort {
namespace {

using Result = absl::StatusOr<Literal>;

template <typename Predicate>
bool Any(const Literal& tensor, Predicate predicate) {
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    if (predicate(LoadWord(tensor.type.dtype, tensor.data.data(), i))) return true;
  }
  return false;
}

Result CheckDivisor(const Literal& dividend, const Literal& divisor) {
  const DataType type = divisor.type.dtype;
  const auto has = [](const Literal& integers, Word wanted) {
    return Any(integers, [&](Word word) { return word == wanted; });
  };
  if (IsInteger(type) && has(divisor, 0)) return Invalid("an integer is divided by 0");
  if ((type == DataType::kInt32 || type == DataType::kInt64) && has(divisor, -1) &&
      has(dividend, type == DataType::kInt32 ? INT32_MIN : INT64_MIN))
    return Invalid("the lowest ", NameOf(type), " may be divided by -1");
  return divisor;
}

Result CheckNotEmpty(const Literal& /*same*/, const Literal& tensor) {
  if (tensor.size() > 0) return tensor;
  return Invalid("it cannot take ", ToString(tensor.type), ", which is empty");
}

Result CheckPositive(const Literal& /*same*/, const Literal& sizes) {
  if (!Any(sizes, [](Word size) { return size < 1 || size > INT32_MAX; })) return sizes;
  return Invalid("its sizes must be from 1 to ", INT32_MAX);
}

Result CheckIndices(const Literal& size, const Literal& indices) {
  const Word end = size.Words().at(0);
  if (!Any(indices, [&](Word index) { return index < 0 || index >= end; })) return indices;
  return Invalid("an index is outside its output of ", end, " elements");
}

Result CheckSignalAxis(const Literal& shape, const Literal& axis) {
  if (!Any(axis, [&](Word given) { return given == -1 || given == shape.size() - 1; })) return axis;
  return Invalid("its axis is the last, which holds the real and imaginary parts");
}

Result CheckJoinedText(const Literal& first, const Literal& second) {
  FENC_ASSIGN_OR_RETURN(const Shape shape, Broadcast({{first.type}, {second.type}}));
  double bytes = 0;  // Of the mean string of the result.
  for (const Literal* texts : {&first, &second}) {
    for (const Word word : texts->values<Word>()) {
      bytes += static_cast<double>(fenc::ViewOf(TextOfWord(word)).size()) /
               static_cast<double>(texts->size());
    }
  }
  for (const int64_t size : shape) bytes *= static_cast<double>(size);
  Metered::Free(nullptr, Metered::Allocate(nullptr, static_cast<size_t>(std::min(bytes, 0x1p62))));
  return second;
}

// ONNX Runtime passes over a NaN, and starts each window at the lowest finite number.
template <typename T>
Result MendMaximaAs(const Literal& input, const Literal& maxima) {
  constexpr auto kInfinity = std::numeric_limits<ComputeType<T>>::infinity();
  constexpr auto kLowest = std::numeric_limits<ComputeType<T>>::lowest();
  int nan = 0;
  int infinite = 0;
  int lowest = 0;
  for (const T element : input.values<T>()) {
    const auto value = static_cast<ComputeType<T>>(element);
    nan |= int{std::isnan(value)};
    infinite |= int{value == -kInfinity};
    lowest |= int{value == kLowest};
  }
  if (nan != 0) return Invalid("its input has a NaN, which would be lost there");
  if (infinite == 0) return maxima;
  if (lowest != 0) return Invalid("its input has -inf and the lowest number, which are one there");
  std::vector<T> mended(maxima.values<T>().begin(), maxima.values<T>().end());
  for (T& value : mended) {
    if (static_cast<ComputeType<T>>(value) == kLowest) value = static_cast<T>(-kInfinity);
  }
  return Literal{maxima.type, HostBuffer::Of(std::move(mended))};
}

Result MendMaxima(const Literal& input, const Literal& maxima) {
  Result result = maxima;
  if (IsFloat(input.type.dtype)) {
    WithFloatType(input.type.dtype,
                  [&]<typename T>(T) { result = MendMaximaAs<T>(input, maxima); });
  }
  return result;
}

Result RoundLike(const Literal& floats, const Literal& like) {
  const DataType type = like.type.dtype;
  if (type == DataType::kFp32) return floats;
  const auto was_rounded = [&](Word word) {
    return std::abs(FromWord<double>(Apply({Op::kCast, type, DataType::kFp64}, word))) > 0x1p24;
  };
  if (IsInteger(type) && SizeOf(type) >= 4 && Any(like, was_rounded))
    return Invalid("its input has integers past 2^24, which would pass through FP32 there");
  FENC_ASSIGN_OR_RETURN(const HostBuffer data, HostBuffer::Allocate(floats.size() * SizeOf(type)));
  for (int64_t i = 0; const float value : floats.values<float>()) {
    const Word word = ToWord(IsFloat(type) ? value : std::rint(value));
    StoreWord(type, data.data(), i++, Apply({Op::kCast, DataType::kFp32, type}, word));
  }
  return Literal{{type, floats.type.shape}, data};
}

struct Guard {
  const char* name;
  Result (*run)(const Literal& first, const Literal& second);
};

constexpr Guard kGuards[] = {
    {guards::kCheckDivisor, CheckDivisor},       {guards::kCheckNotEmpty, CheckNotEmpty},
    {guards::kCheckPositive, CheckPositive},     {guards::kCheckIndices, CheckIndices},
    {guards::kCheckSignalAxis, CheckSignalAxis}, {guards::kCheckJoinedText, CheckJoinedText},
    {guards::kMendMaxima, MendMaxima},           {guards::kRoundLike, RoundLike},
};

absl::Status Run(const Guard& guard, OrtKernelContext* context) {
  Allowance any(nullptr);
  Literal inputs[2];
  for (size_t i = 0; i < 2; ++i) {
    const OrtValue* value = nullptr;
    FENC_RETURN_IF_ERROR(FENC_ORT(KernelContext_GetInput, context, i, &value));
    FENC_ASSIGN_OR_RETURN(inputs[i], ViewOf(value, any));
  }
  FENC_ASSIGN_OR_RETURN(const Literal result, guard.run(inputs[0], inputs[1]));
  const Shape& shape = result.type.shape;
  OrtValue* output = nullptr;
  FENC_RETURN_IF_ERROR(
      FENC_ORT(KernelContext_GetOutput, context, 0, shape.data(), shape.size(), &output));
  return CopyTo(output, result, any);
}

// One guard, for one type of its second input.
struct Operator : OrtCustomOp {
  Operator(const Guard& its_guard, DataType dtype) : OrtCustomOp{}, guard(its_guard), type(dtype) {
    version = 8;  // In it these are all of its functions.
    CreateKernel = [](const OrtCustomOp* self, const OrtApi*, const OrtKernelInfo*) -> void* {
      return const_cast<Guard*>(&Of(self).guard);
    };
    KernelDestroy = [](void*) {};
    GetName = [](const OrtCustomOp* self) { return Of(self).guard.name; };
    GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
    GetInputTypeCount = [](const OrtCustomOp*) { return size_t{2}; };
    GetOutputTypeCount = [](const OrtCustomOp*) { return size_t{1}; };
    GetInputType = [](const OrtCustomOp* self, size_t position) {
      const bool floats = position == 0 && Of(self).guard.run == RoundLike;
      return CodeOf(floats ? DataType::kFp32 : Of(self).type);
    };
    GetOutputType = [](const OrtCustomOp* self, size_t) { return CodeOf(Of(self).type); };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
    KernelCompute = [](void* kernel, OrtKernelContext* context) {
      if (const absl::Status status = Run(*static_cast<Guard*>(kernel), context); !status.ok())
        throw std::domain_error(std::string(status.message()));
    };
  }

  static const Operator& Of(const OrtCustomOp* base) { return *static_cast<const Operator*>(base); }
  static ONNXTensorElementDataType CodeOf(DataType dtype) {
    return static_cast<ONNXTensorElementDataType>(OnnxCodeOf(dtype));
  }

  const Guard& guard;
  DataType type;
};

}  // namespace

absl::StatusOr<OrtCustomOpDomain*> MakeOwnDomain() {
  using enum DataType;
  OrtCustomOpDomain* domain = nullptr;
  FENC_RETURN_IF_ERROR(FENC_ORT(CreateCustomOpDomain, guards::kDomain, &domain));
  for (const Guard& guard : kGuards) {
    for (const DataType type : {kFp16, kFp32, kFp64, kInt8, kInt16, kInt32, kInt64, kUint8, kUint16,
                                kUint32, kUint64, kBool, kBytes}) {
      // A model may name a guard itself, so each has only the types that it can read.
      if (guard.run != CheckNotEmpty && (type == kBytes) != (guard.run == CheckJoinedText))
        continue;
      // FP64 must not pass through FP32, so such a model does not load.
      if (guard.run == RoundLike && type == kFp64) continue;
      FENC_RETURN_IF_ERROR(FENC_ORT(CustomOpDomain_Add, domain, new Operator(guard, type)));
    }
  }
  return domain;
}

}  // namespace fenc::ort

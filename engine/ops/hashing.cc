// The operators that hash keys: those of Keras's exports, and ONNX Runtime's MurmurHash3, which
// scikit-learn's and ML.NET's have.

#include "base/status.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

using Algorithm = HashFunction::Algorithm;

absl::StatusOr<Values> ExpandStringToHashBucketFast(ParseContext& context) {
  if (context.dtype() != DataType::kBytes)
    return Invalid("its input is ", NameOf(context.dtype()), "; expected strings");
  const Operand buckets = context.OperandOf(context.input(1));
  if (!buckets.data || !IsInteger(buckets.dtype) || Product(buckets.shape) != 1 ||
      buckets.Integers()[0] < 1)
    return Invalid("its number of buckets must be one constant integer, 1 or more");
  return Values{context.EmitHash(context.input(),
                                 {.algorithm = Algorithm::kFingerprint64,
                                  .parameter = static_cast<uint64_t>(buckets.Integers()[0])})};
}

absl::StatusOr<Values> ExpandMurmurHash3(ParseContext& context) {
  const bool is_positive = context.attributes.Int("positive").value_or(1) == 1;
  const auto seed = static_cast<uint32_t>(context.attributes.Int("seed").value_or(0));
  if (SizeOf(context.dtype()) < 4) {
    return Invalid("its input is ", NameOf(context.dtype()),
                   "; expected strings, or numbers of 32 or 64 bits");
  }
  return Values{context.EmitHash(context.input(),
                                 {.algorithm = Algorithm::kMurmur3,
                                  .result = is_positive ? DataType::kUint32 : DataType::kInt32,
                                  .parameter = seed})};
}

absl::StatusOr<OperationPtr> ParseStringEqual(ParseContext& /*context*/) {
  return std::make_shared<Pointwise>(Op::kEqual);
}

}  // namespace

std::span<const OperatorInfo> HashingOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.domain = "ai.onnx.contrib",
       .op_type = "StringEqual",
       .parse = ParseStringEqual,
       .inputs = 2},
      {.domain = "ai.onnx.contrib",
       .op_type = "StringToHashBucketFast",
       .expand = ExpandStringToHashBucketFast,
       .inputs = 2},
      {.domain = "com.microsoft", .op_type = "MurmurHash3", .expand = ExpandMurmurHash3},
  };
  return kOperators;
}

}  // namespace fenc

// The operators that look keys up: LabelEncoder, CategoryMapper and OneHotEncoder.

#include <numeric>
#include <optional>

#include "base/status.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

Literal Positions(int64_t size) {
  std::vector<int64_t> positions(size);
  std::iota(positions.begin(), positions.end(), 0);
  return Literal::List(std::move(positions));
}

// `role` is "keys", "values" or "cats".
absl::StatusOr<Literal> ReadList(Attributes& attributes, const std::string& role) {
  std::optional<Literal> list;
  std::string list_name;
  for (const char* suffix : {"_int64s", "_floats", "_strings", "_tensor"}) {
    std::optional<Literal> found = attributes.AnyTensor(role + suffix);
    if (!found) continue;
    if (list) return Invalid("it has both ", list_name, " and ", role, suffix, "; keep one");
    list = std::move(found);
    list_name = role + suffix;
  }
  if (!list) return Invalid("it has no ", role, "_* attribute");
  const DataType type = list->type.dtype;
  const bool unsigned_keys = type == DataType::kUint64 && role == "keys";
  if ((!IsLookupType(type) && !unsigned_keys) || list->type.rank() != 1) {
    return Invalid(list_name, " is ", ToString(list->type),
                   "; expected a list of INT16, INT32, INT64, FP32, FP64 or strings");
  }
  const char* suffix = type == DataType::kBytes ? "_strings"
                       : IsFloat(type)          ? "_floats"
                                                : "_int64s";
  if (!list_name.ends_with("_tensor") && !list_name.ends_with(suffix)) {
    return Invalid(list_name, " holds ", NameOf(type), ", which its name contradicts");
  }
  return *std::move(list);
}

// With `strict`, a default of another type is refused unless the right one is there too.
absl::StatusOr<Literal> ReadDefault(Attributes& attributes, DataType type, bool strict) {
  const std::optional<int64_t> integer = attributes.Int("default_int64");
  const std::optional<float> real = attributes.Float("default_float");
  const std::optional<std::string> text = attributes.String("default_string");
  if (const std::optional<Literal> tensor = attributes.AnyTensor("default_tensor")) {
    if (tensor->type.dtype == type && tensor->size() == 1) return *tensor;
    return Invalid("default_tensor is ", ToString(tensor->type), "; expected one ", NameOf(type),
                   " element, like the values");
  }
  const auto [name, given] = type == DataType::kBytes
                                 ? std::pair{"default_string", text.has_value()}
                             : IsFloat(type) ? std::pair{"default_float", real.has_value()}
                                             : std::pair{"default_int64", integer.has_value()};
  if (strict && !given && (integer || real || text)) {
    return Invalid("its default is not of its values' type, ", NameOf(type), "; use ", name,
                   " or default_tensor");
  }
  if (type == DataType::kBytes) return Literal::Texts({{text.value_or("_Unused")}}, {});
  if (type == DataType::kFp32) return Literal::Scalar(type, ToWord(real.value_or(-0.0F)));
  if (type == DataType::kFp64) return Literal::Scalar(type, ToWord(double{real.value_or(-0.0F)}));
  const int64_t value = integer.value_or(-1);
  if (Narrow(type, value) != value)
    return Invalid("default_int64 ", value, " does not fit in ", NameOf(type));
  return Literal::Scalar(type, value);
}

// The input's type decides which way round the two lists are used.
absl::StatusOr<Values> MapEitherWay(ParseContext& context, const std::optional<Literal>& texts,
                                    const std::optional<Literal>& numbers) {
  if (!texts || !numbers || texts->type.dtype != DataType::kBytes ||
      numbers->type.dtype != DataType::kInt64) {
    return Invalid("it lacks its list of strings or its list of integers");
  }
  const bool from_text = context.dtype() == DataType::kBytes;
  const Literal& values = from_text ? *numbers : *texts;
  FENC_ASSIGN_OR_RETURN(const Literal fallback,
                        ReadDefault(context.attributes, values.type.dtype, false));
  return Values{context.EmitLookup(context.input(), from_text ? *texts : *numbers, values, fallback,
                                   /*unknown_fails=*/false)};
}

absl::StatusOr<Values> ExpandCategoryMapper(ParseContext& context) {
  return MapEitherWay(context, context.attributes.AnyTensor("cats_strings"),
                      context.attributes.AnyTensor("cats_int64s"));
}

absl::StatusOr<Values> ExpandLabelEncoder(ParseContext& context) {
  if (context.node.opset < 2) {
    const std::optional<Literal> classes = context.attributes.AnyTensor("classes_strings");
    if (!classes) return Invalid("version 1 needs classes_strings");
    return MapEitherWay(context, classes, Positions(classes->size()));
  }
  FENC_ASSIGN_OR_RETURN(Literal keys, ReadList(context.attributes, "keys"));
  // The standard has no UINT64 keys. As INT64 they have the same bits, so no two become one.
  if (keys.type.dtype == DataType::kUint64) {
    if (context.dtype() != DataType::kUint64)
      return Invalid("its keys are UINT64, but its input is ", NameOf(context.dtype()));
    keys.type.dtype = DataType::kInt64;
    context.inputs[0] = EmitCast(context, context.input(), DataType::kInt64);
  }
  FENC_ASSIGN_OR_RETURN(const Literal values, ReadList(context.attributes, "values"));
  FENC_ASSIGN_OR_RETURN(const Literal fallback,
                        ReadDefault(context.attributes, values.type.dtype, true));
  return Values{
      context.EmitLookup(context.input(), keys, values, fallback, /*unknown_fails=*/false)};
}

absl::StatusOr<Values> ExpandOneHotEncoder(ParseContext& context) {
  FENC_ASSIGN_OR_RETURN(const Literal categories, ReadList(context.attributes, "cats"));
  ValueId keys = context.input();
  if (context.dtype() != DataType::kBytes) keys = EmitCast(context, keys, DataType::kInt64);
  const Literal positions = Positions(categories.size());
  const ValueId found =
      context.EmitLookup(keys, categories, positions, Literal::Scalar(DataType::kInt64, -1),
                         context.attributes.Int("zeros") == 0);
  const ValueId hot =
      Emit(context, Op::kEqual, {EmitUnsqueeze(context, found, -1), context.Constant(positions)});
  return Values{EmitCast(context, hot, DataType::kFp32)};
}

}  // namespace

absl::StatusOr<Types> Lookup::Infer(const Operands& inputs) const {
  if (inputs[0].dtype != step_.key_type) {
    return Invalid("its input is ", NameOf(inputs[0].dtype), ", but its keys are ",
                   NameOf(step_.key_type));
  }
  return Types{{step_.value_type, inputs[0].shape, inputs[0].any_rank}};
}

Lowering Lookup::Lower(const Operands& inputs, const Types& /*outputs*/) const {
  LookupStep step = step_;
  step.count = Product(inputs[0].shape);
  return {{step}};
}

std::span<const OperatorInfo> EncoderOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {"ai.onnx.ml", "CategoryMapper", nullptr, ExpandCategoryMapper, Layout::kAny},
      {"ai.onnx.ml", "LabelEncoder", nullptr, ExpandLabelEncoder, Layout::kAny},
      {"ai.onnx.ml", "OneHotEncoder", nullptr, ExpandOneHotEncoder},
  };
  return kOperators;
}

}  // namespace fenc

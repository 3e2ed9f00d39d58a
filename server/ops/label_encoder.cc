// LabelEncoder, for numeric keys and values.

#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "kernels/core/key.h"
#include "kernels/core/status_macros.h"
#include "server/ops/registry.h"

namespace fenc {
namespace {

class Lookup final : public Operation {
 public:
  explicit Lookup(const LookupStep& step) : step_(step) {}

  const char* kind() const override { return "lookup"; }

  absl::StatusOr<Types> Infer(const Types& inputs) const override {
    TensorType type = inputs[0];
    if (type.dtype != step_.key_type) {
      return Invalid("its input is ", NameOf(type.dtype), ", but its keys are ",
                     NameOf(step_.key_type));
    }
    type.dtype = step_.value_type;
    return Types{type};
  }

  Step Lower(const Types& inputs, const Types& /*outputs*/) const override {
    LookupStep step = step_;
    step.count = Product(inputs[0].shape);
    return step;
  }

 private:
  LookupStep step_;
};

// `role` is "keys" or "values".
absl::StatusOr<Tensor> ReadList(Attributes& attributes, const std::string& role) {
  std::optional<Tensor> list;
  std::string list_name;
  for (const char* suffix : {"_int64s", "_floats", "_strings", "_tensor"}) {
    std::optional<Tensor> found = attributes.AnyTensor(role + suffix);
    if (!found) continue;
    if (list) return Invalid("it has both ", list_name, " and ", role, suffix, "; keep one");
    list = std::move(found);
    list_name = role + suffix;
  }
  if (!list) return Invalid("it has no ", role, "_* attribute");
  if (!IsLookupType(list->type.dtype) || list->type.rank() != 1) {
    return Invalid(list_name, " is ", ToString(list->type),
                   "; expected a list of INT16, INT32, INT64, FP32 or FP64");
  }
  if (!list_name.ends_with("_tensor") &&
      !list_name.ends_with(list->type.dtype == DType::kInt64 ? "_int64s" : "_floats")) {
    return Invalid(list_name, " holds ", NameOf(list->type.dtype), ", which its name contradicts");
  }
  return *std::move(list);
}

absl::StatusOr<int64_t> DefaultFromTensor(const Tensor& tensor, DType value_type) {
  if (tensor.type.dtype != value_type || tensor.size() != 1) {
    return Invalid("default_tensor is ", ToString(tensor.type), "; expected one ",
                   NameOf(value_type), " element, like the values");
  }
  int64_t word = 0;
  WithValueBits(value_type, [&](auto bits) {
    std::memcpy(&bits, tensor.data.data(), sizeof(bits));
    word = bits;
  });
  return word;
}

// As sign-extended bits.
absl::StatusOr<int64_t> ReadDefault(Attributes& attributes, DType value_type) {
  const std::optional<int64_t> integer = attributes.Int("default_int64");
  const std::optional<float> real = attributes.Float("default_float");
  const std::optional<std::string> text = attributes.String("default_string");
  if (const std::optional<Tensor> tensor = attributes.AnyTensor("default_tensor")) {
    return DefaultFromTensor(*tensor, value_type);
  }

  // Some exporters write a default of every type, so the others count only if they are alone.
  const bool floating = value_type == DType::kFloat32 || value_type == DType::kFloat64;
  if ((integer || real || text) && !(floating ? real.has_value() : integer.has_value())) {
    return Invalid("its default is not of its values' type, ", NameOf(value_type), "; use ",
                   floating ? "default_float" : "default_int64", " or default_tensor");
  }
  if (value_type == DType::kFloat32) return std::bit_cast<int32_t>(real.value_or(-0.0F));
  if (value_type == DType::kFloat64) return std::bit_cast<int64_t>(double{real.value_or(-0.0F)});

  const int64_t value = integer.value_or(-1);
  bool fits = false;
  WithValueBits(value_type, [&]<typename Bits>(Bits) { fits = std::in_range<Bits>(value); });
  if (!fits) return Invalid("default_int64 ", value, " does not fit in ", NameOf(value_type));
  return value;
}

absl::Status ReportDuplicates(int64_t duplicates, ParseContext& context) {
  if (duplicates == 0) return absl::OkStatus();
  const std::string count = absl::StrCat(duplicates, " duplicate key", duplicates == 1 ? "" : "s");
  const TableOptions::Duplicates policy = context.table_options.duplicates;
  if (policy == TableOptions::Duplicates::kError) {
    return Invalid("it has ", count, ", and fenc.yaml says \"duplicate_keys: error\"");
  }
  const char* winner = policy == TableOptions::Duplicates::kFirst ? "first" : "last";
  context.warnings.push_back(absl::StrCat(count, "; the ", winner, " of each wins"));
  return absl::OkStatus();
}

absl::StatusOr<OperationPtr> ParseLabelEncoder(ParseContext& context) {
  if (context.node.opset < 2) return Unsupported("version 1 maps strings, which are not supported");
  FENC_ASSIGN_OR_RETURN(const Tensor keys, ReadList(context.attributes, "keys"));
  FENC_ASSIGN_OR_RETURN(const Tensor values, ReadList(context.attributes, "values"));
  if (keys.size() != values.size()) {
    return Invalid("it has ", keys.size(), " keys but ", values.size(), " values");
  }
  LookupStep step{.key_type = keys.type.dtype,
                  .value_type = values.type.dtype,
                  .unknown_fails = context.table_options.unknown_fails};
  FENC_ASSIGN_OR_RETURN(step.default_value, ReadDefault(context.attributes, step.value_type));

  const bool last_wins = context.table_options.duplicates == TableOptions::Duplicates::kLast;
  FENC_ASSIGN_OR_RETURN(Table table, BuildTable({step.key_type, step.value_type, keys.data.data(),
                                                 values.data.data(), keys.size(), last_wins}));
  FENC_RETURN_IF_ERROR(ReportDuplicates(table.duplicates, context));
  context.tables.push_back({step.key_type, step.value_type, std::move(table)});
  return std::make_shared<Lookup>(step);
}

}  // namespace

std::span<const OperatorInfo> LabelEncoderOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.domain = "ai.onnx.ml",
       .op_type = "LabelEncoder",
       .parse = ParseLabelEncoder,
       .layout = Layout::kElementwise},
  };
  return kOperators;
}

}  // namespace fenc

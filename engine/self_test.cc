#include "engine/self_test.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "base/quote.h"
#include "base/status.h"
#include "kernels/core/function.h"

namespace fenc {
namespace {

using Json = nlohmann::json;

absl::StatusOr<Tensor> ReadTensor(const Json& json, std::vector<int64_t> shape) {
  const std::string name = json.at("name");
  const std::optional<DataType> type = DataTypeNamed(json.at("datatype").get<std::string>());
  std::string raw;
  if (!type || !absl::Base64Unescape(json.at("data").get<std::string>(), &raw))
    return Invalid(Quote(name), " has no datatype, or its data is not Base64");
  return Tensor::FromRaw(name, *type, std::move(shape), std::move(raw));
}

double RealOf(const Tensor& tensor, int64_t position) {
  const DataType type = tensor.datatype();
  if (type == DataType::kBf16)
    return FromWord<float>(LoadWord(DataType::kUint16, tensor.raw().data(), position) << 16);
  const Word word = LoadWord(type, tensor.raw().data(), position);
  return FromWord<double>(Apply({Op::kCast, type, DataType::kFp64}, word));
}

}  // namespace

absl::StatusOr<SelfTest> SelfTest::Parse(std::string_view json) try {
  const Json parsed = Json::parse(json);
  SelfTest test;
  for (const Json& input : parsed.at("inputs")) {
    FENC_ASSIGN_OR_RETURN(Tensor tensor, ReadTensor(input, input.at("shape")));
    test.inputs_.push_back(std::move(tensor));
  }
  for (const Json& output : parsed.at("outputs")) {
    const std::vector<int64_t> shape = output.at("shape");
    const int64_t step = output.value("step", int64_t{1});
    FENC_ASSIGN_OR_RETURN(const int64_t size,
                          ByteSize({DataType::kUint8, {shape.begin(), shape.end()}}));
    if (step < 1) return Invalid("a step is ", step);
    FENC_ASSIGN_OR_RETURN(Tensor elements,
                          ReadTensor(output, {size == 0 ? 0 : (size - 1) / step + 1}));
    const std::vector<double> tolerances = output.value("tolerances", std::vector{0.0});
    if (tolerances.size() != 1 && tolerances.size() != elements.element_count())
      return Invalid(Quote(elements.name()), " has ", tolerances.size(), " tolerances");
    test.outputs_.push_back({std::move(elements), shape, step, tolerances});
  }
  return test;
} catch (const Json::exception& error) {
  return Invalid(Printable(error.what()));
}

std::vector<TensorView> SelfTest::inputs() const {
  std::vector<TensorView> views(inputs_.size());
  std::ranges::transform(inputs_, views.begin(), &Tensor::view);
  return views;
}

absl::Status SelfTest::Compare(std::span<const Tensor> outputs) const {
  for (const Expected& expected : outputs_) {
    const std::string& name = expected.elements.name();
    const auto actual = std::ranges::find(outputs, name, &Tensor::name);
    if (actual == outputs.end()) return Invalid("there is no output ", Quote(name));
    FENC_RETURN_IF_ERROR(Annotate(Compare(expected, *actual), "output ", Quote(name)));
  }
  return absl::OkStatus();
}

absl::Status SelfTest::Compare(const Expected& expected, const Tensor& actual) {
  const Tensor& stored = expected.elements;
  const DataType type = stored.datatype();
  if (actual.datatype() != type || actual.shape() != expected.shape) {
    return Invalid("it is ", NameOf(actual.datatype()), " ", FormatShape(actual.shape()),
                   "; expected ", NameOf(type), " ", FormatShape(expected.shape));
  }
  const bool is_text = type == DataType::kBytes;
  const auto texts = actual.Strings().value_or(std::vector<std::string_view>{});
  const auto stored_texts = stored.Strings().value_or(std::vector<std::string_view>{});
  for (int64_t i = 0; std::cmp_less(i, stored.element_count()); ++i) {
    const int64_t at = i * expected.step;
    const auto differs = [&](const auto& got, const auto& wanted) {
      return Invalid("element ", at, " is ", got, "; expected ", wanted);
    };
    if (is_text) {
      if (texts[at] != stored_texts[i]) return differs(Quote(texts[at]), Quote(stored_texts[i]));
    } else if (IsFloat(type) || type == DataType::kBf16) {
      const double got = RealOf(actual, at);
      const double wanted = RealOf(stored, i);
      const double tolerance = expected.tolerances[expected.tolerances.size() > 1 ? i : 0];
      const bool is_close = got == wanted || std::abs(got - wanted) <= tolerance ||
                            (std::isnan(got) && std::isnan(wanted));
      if (!is_close) return differs(absl::StrFormat("%.9g", got), absl::StrFormat("%.9g", wanted));
    } else {
      const Word got = LoadWord(type, actual.raw().data(), at);
      const Word wanted = LoadWord(type, stored.raw().data(), i);
      if (got != wanted) return differs(got, wanted);
    }
  }
  return absl::OkStatus();
}

}  // namespace fenc

#include "base/tensor.h"

#include <cstdint>
#include <optional>
#include <string>

#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

using std::string_literals::operator""s;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(DataTypeTest, EveryNameParsesBack) {
  for (const DataType type : AllDataTypes()) EXPECT_EQ(DataTypeNamed(NameOf(type)), type);
  EXPECT_EQ(DataTypeNamed("FP8"), std::nullopt);
}

TEST(TensorTest, KeepsValuesInWireOrder) {
  const Tensor tensor = Tensor::FromValues<int16_t>("x", {1, 2}, {0x0102, -1}).value();
  EXPECT_EQ(tensor.name(), "x");
  EXPECT_EQ(tensor.datatype(), DataType::kInt16);
  EXPECT_THAT(tensor.shape(), ElementsAre(1, 2));
  EXPECT_EQ(tensor.raw(), "\x02\x01\xff\xff");
  EXPECT_THAT(tensor.Values<int16_t>().value(), ElementsAre(0x0102, -1));
}

TEST(TensorTest, HoldsScalarsAndEmptyArrays) {
  EXPECT_EQ(Tensor::FromValues<double>("x", {}, {2.5}).value().element_count(), 1);
  EXPECT_THAT(Tensor::FromValues<float>("x", {3, 0}, {}).value().Values<float>().value(),
              IsEmpty());
}

TEST(TensorTest, ViewOutlivesTheOriginalWhileACopyLives) {
  std::optional<Tensor> original = Tensor::FromValues<int64_t>("x", {1}, {7}).value();
  const absl::Span<const int64_t> view = original->Values<int64_t>().value();
  const Tensor copy = *original;
  original.reset();
  EXPECT_EQ(copy.Values<int64_t>().value().data(), view.data());
  EXPECT_THAT(view, ElementsAre(7));
}

TEST(TensorTest, NeverConverts) {
  const Tensor tensor = Tensor::FromValues<float>("x", {1}, {1}).value();
  EXPECT_THAT(tensor.Values<int32_t>(), FailsWith("holds FP32, so it cannot be read as INT32"));
  EXPECT_THAT(tensor.Strings(), FailsWith("cannot be read as BYTES"));
}

TEST(TensorTest, AnyNonZeroByteIsTrue) {
  const Tensor tensor = Tensor::FromRaw("x", DataType::kBool, {3}, "\0\x01\xff"s).value();
  EXPECT_EQ(tensor.raw(), "\0\x01\x01"s);
}

TEST(TensorTest, RefusesDataThatDoesNotFillItsShape) {
  EXPECT_THAT(Tensor::FromValues<float>("x", {2, 2}, {1, 2, 3}),
              FailsWith(R"(tensor "x": FP32 [2, 2] needs 4 elements, got 3)"));
  EXPECT_THAT(Tensor::FromRaw("x", DataType::kFp16, {1}, "abc"), FailsWith("partway"));
}

TEST(TensorTest, RefusesImpossibleShapes) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  EXPECT_THAT(Tensor::FromRaw("x", DataType::kInt8, {-1}, "a"), FailsWith("negative"));
  EXPECT_THAT(Tensor::FromRaw("x", DataType::kInt8, {kHuge, kHuge}, ""), FailsWith("too large"));
  EXPECT_THAT(Tensor::FromRaw("x", DataType::kInt8, {0, kHuge, kHuge}, ""), FailsWith("too large"));
}

TEST(TensorTest, PrefixesEachStringWithItsLength) {
  const Tensor tensor = Tensor::FromStrings("x", {3}, {"a", "", "\0\xff"s}).value();
  EXPECT_EQ(tensor.raw(), "\1\0\0\0a\0\0\0\0\2\0\0\0\0\xff"s);
  EXPECT_THAT(tensor.Strings().value(), ElementsAre("a", "", "\0\xff"s));
}

TEST(TensorTest, RefusesBrokenStrings) {
  EXPECT_THAT(Tensor::FromStrings("x", {2}, {"a"}), FailsWith("not the 2 length-prefixed"));
  EXPECT_THAT(Tensor::FromRaw("x", DataType::kBytes, {1}, "\1\0"s),
              FailsWith("not the 1 length-prefixed"));
  EXPECT_THAT(Tensor::FromRaw("x", DataType::kBytes, {1}, "\xff\xff\xff\xffz"),
              FailsWith("not the 1 length-prefixed"));
}

}  // namespace
}  // namespace fenc::client

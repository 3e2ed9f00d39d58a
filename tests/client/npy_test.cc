#include "client/files/npy.h"

#include <sstream>
#include <string>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/model.h"
#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

using std::string_literals::operator""s;
using testing::ElementsAre;

std::string Header(const std::string& descr, const std::string& shape, bool fortran = false) {
  return absl::StrCat("{'descr': ", descr, ", 'fortran_order': ", fortran ? "True" : "False",
                      ", 'shape': ", shape, ", }\n");
}

std::string File(const std::string& header, const std::string& data, char version = 1) {
  std::string length = {static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  length.resize(version == 1 ? 2 : 4);
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

absl::StatusOr<Tensor> Read(const std::string& bytes) {
  std::istringstream file(bytes);
  return ReadNpy(file, "x");
}

TEST(NpyTest, WritesWhatNumpyWrites) {
  const Tensor tensor = Tensor::FromValues<int16_t>("x", {2}, {1, 2}).value();
  EXPECT_EQ(EncodeNpy(tensor).value(),
            "\x93NUMPY\1\0v\0{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }"s +
                std::string(60, ' ') + "\n\1\0\2\0"s);
}

TEST(NpyTest, EveryDtypeAndRankComesBack) {
  for (const char* name : {"BOOL", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32",
                           "UINT64", "FP16", "FP32", "FP64"}) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{3}, Shape{2, 0, 3}, Shape(32, 1)}) {
      SCOPED_TRACE(name + FormatShape(shape));
      const DataType type = DataTypeNamed(name).value();
      const std::string raw(Product(shape) * SizeOf(type), '\1');
      const Tensor back =
          Read(EncodeNpy(Tensor::FromRaw("x", type, shape, raw).value()).value()).value();
      EXPECT_EQ(back.datatype(), type);
      EXPECT_EQ(back.shape(), shape);
      EXPECT_EQ(back.raw(), raw);
    }
  }
}

TEST(NpyTest, ReadsVersionsOneToThree) {
  const std::string header = Header("'|u1'", "(2,)");
  for (const char version : {'\1', '\2', '\3'}) {
    EXPECT_EQ(Read(File(header, "ab", version)).value().raw(), "ab");
  }
  EXPECT_THAT(Read(File(header, "ab", 4)), FailsWith("version 4.0"));
}

TEST(NpyTest, ReadsHeadersOfOtherWriters) {
  const std::string header = R"({"shape":(1L,2L),"fortran_order":False,"descr":"u1"})";
  EXPECT_THAT(Read(File(header, "ab")).value().shape(), ElementsAre(1, 2));
}

TEST(NpyTest, UndoesFortranOrderAndByteOrder) {
  EXPECT_EQ(Read(File(Header("'|u1'", "(2, 3, 2)", true), "agciekbhdjfl")).value().raw(),
            "abcdefghijkl");
  EXPECT_EQ(Read(File(Header("'>i4'", "(2,)"), "dcbahgfe")).value().raw(), "abcdefgh");
  EXPECT_EQ(Read(File(Header("'>i2'", "(2, 2)", true), "AaCcBbDd")).value().raw(), "aAbBcCdD");
  EXPECT_EQ(Read(File(Header("'<i2'", "()", true), "ab")).value().raw(), "ab");
  EXPECT_EQ(Read(File(Header("'<i2'", "(0, 2)", true), "")).value().raw(), "");
}

TEST(NpyTest, SaysWhyAFileIsRefused) {
  const std::string rank_65 = absl::StrCat("(", absl::StrJoin(Shape(65, 1), ","), ")");
  const std::pair<std::string, std::string> cases[] = {
      {"", "an empty file"},
      {"1,2,3\n", "not a .npy array"},
      {"PK\3\4....", ".npz"},
      {"\x80\4\x95....", "pickle"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "4294967295 bytes long"},
      {File(Header("'|O'", "(1,)"), "x"), "pickled Python objects"},
      {File(Header("[('a', '<i4')]", "(1,)"), "abcd"), "structured"},
      {File(Header("'<U1'", "(1,)"), "abcd"), "strings"},
      {File(Header("'|S4'", "(1,)"), "abcd"), "strings"},
      {File(Header("'<c8'", "(1,)"), "abcdefgh"), R"(dtype "c8")"},
      {File(Header("'<i2'", "(2,)"), "abc"), "truncated: INT16 [2] takes 4 bytes, but only 3"},
      {File(Header("'<i2'", "(2,)"), "abcde"), "trailing data"},
      {File(Header("'<f8'", "(100000000000,)"), ""), "truncated"},
      {File(Header("'<f8'", "(4294967296, 4294967296)"), ""), "too large"},
      {File(Header("'<f8'", "(99999999999999999999,)"), ""), "64-bit sizes"},
      {File(Header("'|u1'", "(0 1,)"), "a"), "damaged header"},
      {File(Header("'<f8'", "(-1,)"), ""), "negative"},
      {File(Header("'|u1'", rank_65), "a"), "rank 65 is past the limit of 32"},
      {File("{'descr': '|u1', 'shape': (1,)}", "a"), "damaged header"},
      {File("{'shape': (1,), 'shape': (1,), 'descr': '|u1'}", "a"), "damaged header"},
      {File(Header("'|u1'", "(1,)") + "x", "a"), "damaged header"},
  };
  for (const auto& [file, cause] : cases) EXPECT_THAT(Read(file), FailsWith(cause));
}

TEST(NpyTest, RefusesAFileOrHeaderCutAnywhere) {
  const std::string header = Header("'<i2'", "(1, 2)");
  const std::string file = File(header, "abcd");
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_FALSE(Read(file.substr(0, size)).ok()) << size;
  }
  for (size_t size = 0; size <= header.find('}'); ++size) {
    EXPECT_THAT(Read(File(header.substr(0, size), "abcd")), FailsWith("damaged header")) << size;
  }
}

TEST(NpyTest, WritesNothingThatNumpyCannotLoad) {
  EXPECT_THAT(EncodeNpy(Tensor::FromStrings("x", {}, {"a"}).value()), FailsWith("BYTES"));
}

}  // namespace
}  // namespace fenc::client

#include "client/files/tensor_file.h"

#include <filesystem>
#include <string>

#include "client/files/npy.h"
#include "client/files/npy_header.h"
#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;

class TensorFileTest : public testing::Test {
 protected:
  ScratchFolder folder;
  const TensorSpec spec = {"x", DataType::kFp64, {-1}};
  const Tensor tensor = Tensor::FromValues<double>("x", {2}, {1, 2}).value();
};

TEST_F(TensorFileTest, OldContentsStayUntilTheCommit) {
  folder.Write("a.NPY", "old");
  StagedFile file = StageTensorFile(folder.Path("a.NPY"), spec, tensor).value();
  EXPECT_EQ(folder.Read("a.NPY"), "old");
  ASSERT_EQ(file.Commit(), absl::OkStatus());
  EXPECT_EQ(ReadTensorFile(folder.Path("a.NPY"), spec).value().raw(), tensor.raw());
  EXPECT_THAT(folder.Names(), ElementsAre("a.NPY"));
}

TEST_F(TensorFileTest, CheckingOrAbandoningLeavesNothing) {
  EXPECT_EQ(CheckTensorFileWritable(folder.Path("a.npy"), spec), absl::OkStatus());
  EXPECT_TRUE(StageTensorFile(folder.Path("a.npy"), spec, tensor).ok());
  EXPECT_THAT(folder.Names(), IsEmpty());
}

TEST_F(TensorFileTest, ReplacingKeepsLinksAndPermissions) {
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  folder.Write("a.npy", "old");
  fs::permissions(folder.Path("a.npy"), owner_only);
  fs::create_symlink("a.npy", folder.Path("link.npy"));
  ASSERT_EQ(StagedFile::Write(folder.Path("link.npy"), "new").value().Commit(), absl::OkStatus());
  EXPECT_EQ(folder.Read("a.npy"), "new");
  EXPECT_EQ(fs::status(folder.Path("a.npy")).permissions(), owner_only);
}

TEST_F(TensorFileTest, FindsUnwritablePaths) {
  fs::create_directory(folder.Path("folder.npy"));
  EXPECT_THAT(CheckTensorFileWritable(folder.Path("folder.npy"), spec),
              FailsWith("folder.npy: cannot write: not a regular file"));
  EXPECT_THAT(CheckTensorFileWritable(folder.Path("missing/a.npy"), spec),
              FailsWith("missing/a.npy: cannot write: No such file"));
  EXPECT_THAT(CheckTensorFileWritable(folder.Path("a.txt"), spec), FailsWith("end in .npy"));
  EXPECT_THAT(CheckTensorFileWritable(folder.Path("a.npy"), {"x", DataType::kBytes}),
              FailsWith("cannot hold BYTES"));
}

TEST_F(TensorFileTest, ReadErrorsNameTheFile) {
  folder.Write("text.npy", "1,2,3");
  fs::create_directory(folder.Path("folder.npy"));
  EXPECT_THAT(ReadTensorFile(folder.Path("text.npy"), spec), FailsWith("text.npy: is some other"));
  EXPECT_THAT(ReadTensorFile(folder.Path("a.npy"), spec), FailsWith("a.npy: cannot read: No such"));
  EXPECT_THAT(ReadTensorFile(folder.Path("folder.npy"), spec), FailsWith("not a regular file"));
  EXPECT_THAT(ReadTensorFile(folder.Path("a.npz"), spec), FailsWith("a.npz: .npz archives"));
}

TEST_F(TensorFileTest, AnotherDtypeIsAnErrorWithAWayOut) {
  folder.Write("a.npy", EncodeNpy(tensor).value());
  EXPECT_THAT(
      ReadTensorFile(folder.Path("a.npy"), {"x", DataType::kFp32}),
      FailsWith(R"(holds FP64, but input "x" takes FP32; save it with array.astype("float32"))"));
}

TEST_F(TensorFileTest, RefusesAnArrayTooLargeToSendBeforeReadingIt) {
  constexpr int64_t kElements = int64_t{1} << 30;
  const std::string header = FormatNpyHeader(DataType::kFp64, {kElements}).value();
  const std::string start =
      std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) + '\0' + header;
  folder.Write("sparse.npy", start);
  fs::resize_file(folder.Path("sparse.npy"), start.size() + kElements * sizeof(double));
  EXPECT_THAT(ReadTensorFile(folder.Path("sparse.npy"), spec), FailsWith("2 GiB"));
}

}  // namespace
}  // namespace fenc::client

#include "server/models/settings.h"

#include <gmock/gmock.h>

namespace fenc {
namespace {

using testing::HasSubstr;

std::string ErrorOf(const std::string& yaml) {
  return std::string(ApplySettings(yaml, {}).status().message());
}

TEST(Settings, OverrideTheServersOptions) {
  const PlanOptions options =
      ApplySettings("device: cpu\nindex: hash\nduplicate_keys: last\nunknown_keys: error\n",
                    {.device = Device::kCuda, .index = IndexKind::kSorted})
          .value();
  EXPECT_EQ(options.device, Device::kCpu);
  EXPECT_EQ(options.index, IndexKind::kHash);
  EXPECT_EQ(options.tables.duplicates, TableOptions::Duplicates::kLast);
  EXPECT_TRUE(options.tables.unknown_fails);
}

TEST(Settings, AFileThatSaysNothingChangesNothing) {
  for (const char* yaml : {"", "# index: hash\n", "---\n"}) {
    EXPECT_EQ(ApplySettings(yaml, {.index = IndexKind::kSorted})->index, IndexKind::kSorted);
  }
}

TEST(Settings, FilesAsPeopleSaveThem) {
  for (const char* yaml :
       {"\xef\xbb\xbfindex: hash\r\n", "Index: HASH", "  index:   'hash' # why\n",
        "---\nindex: hash\n---\n", R"({"index": "hash"})"}) {
    EXPECT_EQ(ApplySettings(yaml, {}).value().index, IndexKind::kHash) << yaml;
  }
}

TEST(Settings, MistakesNameTheLineAndTheWayOut) {
  EXPECT_EQ(ErrorOf("\nindexes: hash"),
            "line 2: unknown setting \"indexes\"; the settings are device, index, duplicate_keys, "
            "unknown_keys");
  EXPECT_EQ(ErrorOf("index: tree"),
            "line 1: index is \"tree\"; expected one of auto, sorted, hash");
  EXPECT_EQ(ErrorOf("index: hash\nindex: sorted"), "line 2: index is set twice");
  EXPECT_THAT(ErrorOf("index: [hash]"), HasSubstr("not a single word"));
  EXPECT_THAT(ErrorOf("index:hash"), HasSubstr("space after the colon"));
  EXPECT_THAT(ErrorOf("index: [hash"), HasSubstr("not valid YAML"));
}

}  // namespace
}  // namespace fenc

#include "engine/repository/settings.h"

#include <gmock/gmock.h>

namespace fenc {
namespace {

using testing::HasSubstr;

std::string ErrorOf(const std::string& yaml) {
  return std::string(ParseSettings(yaml, {}).status().message());
}

TEST(Settings, OverrideTheServersOptions) {
  const PlanOptions options =
      ParseSettings("device: cpu\nindex: hash\nduplicate_keys: last\nunknown_keys: error\n",
                    {.device = Device::kCuda, .index = IndexKind::kSorted})
          .value()
          .plan;
  EXPECT_EQ(options.device, Device::kCpu);
  EXPECT_EQ(options.index, IndexKind::kHash);
  EXPECT_EQ(options.tables.duplicates, TableOptions::Duplicates::kLast);
  EXPECT_TRUE(options.tables.unknown_fails);
}

TEST(Settings, AFileThatSaysNothingChangesNothing) {
  for (const char* yaml : {"", "# index: hash\n", "---\n"}) {
    EXPECT_EQ(ParseSettings(yaml, {.index = IndexKind::kSorted})->plan.index, IndexKind::kSorted);
  }
}

TEST(Settings, FilesAsPeopleSaveThem) {
  for (const char* yaml :
       {"\xef\xbb\xbfindex: hash\r\n", "Index: HASH", "  index:   'hash' # why\n",
        "---\nindex: hash\n---\n", R"({"index": "hash"})"}) {
    EXPECT_EQ(ParseSettings(yaml, {}).value().plan.index, IndexKind::kHash) << yaml;
  }
}

TEST(Settings, NamingADeviceEndsRouting) {
  const PlanOptions routed{.device = Device::kCuda, .also_on_cpu = true};
  EXPECT_TRUE(ParseSettings("device: auto", routed)->plan.also_on_cpu);
  EXPECT_FALSE(ParseSettings("device: cuda", routed)->plan.also_on_cpu);
}

TEST(Settings, NumbersAndTimes) {
  EXPECT_EQ(ParseSettings("gpu_min_bytes: 4096", {})->gpu_min_bytes, 4096);
  for (const std::string time : {"1500us", "1.5ms", "1.5 MS", "'0.0015s'", "1500 µs"}) {
    EXPECT_EQ(ParseSettings("max_queue_delay: " + time, {}).value().max_queue_delay,
              std::chrono::microseconds(1500));
  }
  EXPECT_EQ(ErrorOf("max_queue_delay: 0"), "");
  for (const std::string time : {"100", "-1ms", "11s", "inf", "1 5ms", ""})
    EXPECT_THAT(ErrorOf("max_queue_delay: " + time), HasSubstr("a time with its unit")) << time;
  for (const std::string bytes : {"-1", "1.5", "64k", ""})
    EXPECT_THAT(ErrorOf("gpu_min_bytes: " + bytes), HasSubstr("a whole number of bytes")) << bytes;
}

TEST(Settings, Versions) {
  for (const std::string list : {"[5, 2]", "2, 5", "\n  - 2\n  - '5'"}) {
    EXPECT_THAT(ParseSettings("pinned_versions: " + list, {})->pinned_versions,
                testing::ElementsAre(2, 5));
  }
  for (const std::string list : {"[]", "0", "[1, new]", "[[1]]"})
    EXPECT_THAT(ErrorOf("pinned_versions: " + list), HasSubstr("version numbers")) << list;
  EXPECT_THAT(ErrorOf("newest_versions: 0"), HasSubstr("1 or more"));
  EXPECT_THAT(ErrorOf("newest_versions: 2\npinned_versions: 1"), HasSubstr("not both"));
}

TEST(Settings, UnknownKeysForEachFeature) {
  const TableOptions tables =
      ParseSettings(R"(unknown_keys: {City: Default, "X[3]": error, "*": error})", {})->plan.tables;
  EXPECT_TRUE(tables.unknown_fails);
  EXPECT_THAT(tables.unknown_fails_for,
              testing::ElementsAre(testing::Pair("City", false), testing::Pair("X[3]", true)));
  EXPECT_EQ(ErrorOf("unknown_keys:\n  city: fail"),
            "line 1: unknown_keys for \"city\" is \"fail\"; expected one of default, error");
  EXPECT_THAT(ErrorOf("unknown_keys: {a: error, a: default}"), HasSubstr("set twice"));
}

TEST(Settings, OnlyThoseThatDecideAnswersAreInTheFingerprint) {
  const auto describe = [](const char* yaml) { return DescribeAnswers(*ParseSettings(yaml, {})); };
  EXPECT_EQ(describe(""), describe("index: hash  # Faster.\nduplicate_keys: first"));
  for (const char* yaml :
       {"duplicate_keys: last", "unknown_keys: error", "unknown_keys: {city: error}"})
    EXPECT_NE(describe(""), describe(yaml)) << yaml;
}

TEST(Settings, MistakesNameTheLineAndTheWayOut) {
  EXPECT_EQ(
      ErrorOf("\nindexes: hash"),
      "line 2: unknown setting \"indexes\"; the settings are device, index, duplicate_keys, "
      "unknown_keys, exif_orientation, jpeg_decoder, transparency, bilinear_rounding, "
      "resize_order, outputs, gpu_min_bytes, max_queue_delay, newest_versions, pinned_versions");
  EXPECT_EQ(ErrorOf("index: tree"),
            "line 1: index is \"tree\"; expected one of auto, sorted, hash");
  EXPECT_EQ(ErrorOf("index: hash\nindex: sorted"), "line 2: index is set twice");
  EXPECT_THAT(ErrorOf("index: [hash]"), HasSubstr("not a single word"));
  EXPECT_THAT(ErrorOf("index:hash"), HasSubstr("space after the colon"));
  for (const std::string text : {"index: [hash", ",", "{index: hash},", "index: hash\n---\n,"})
    EXPECT_THAT(ErrorOf(text), HasSubstr("not valid YAML")) << text;
}

}  // namespace
}  // namespace fenc

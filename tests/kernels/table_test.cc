#include "kernels/table/table.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "kernels/table/index.h"

namespace fenc {
namespace {

Table TableOf(const std::vector<int64_t>& keys, KeyCoder coder, bool last_wins = false) {
  std::vector<int64_t> positions(keys.size());
  std::iota(positions.begin(), positions.end(), int64_t{1} << 40);
  return BuildTable({.keys = keys.data(),
                     .values = positions.data(),
                     .size = std::ssize(keys),
                     .last_duplicate_wins = last_wins},
                    coder)
      .value();
}

uint32_t LargestGroup(const Index& index) {
  const auto* groups = index.metadata.data<FineGroup>();
  uint32_t largest = 0;
  for (uint32_t i = 0; i < index.view.sorted.groups; ++i) {
    largest = std::max(largest, groups[i + 1].first_entry - groups[i].first_entry);
  }
  return largest;
}

TEST(Table, TheFirstOrLastDuplicateWinsAcrossThreadsAndSlabs) {
  std::mt19937_64 random(1);
  for (const int64_t distinct : {1, 1000, 200'000}) {
    std::vector<int64_t> keys(300'000);
    for (int64_t& key : keys) key = static_cast<int64_t>(random() % distinct);
    for (const bool last_wins : {false, true}) {
      const Table table = TableOf(keys, {1, 2}, last_wins);
      std::map<uint64_t, int64_t> expected;
      for (int64_t i = 0; i < std::ssize(keys); ++i) {
        const auto [entry, added] = expected.emplace(table.coder.Code(keys[i]), i);
        if (last_wins) entry->second = i;
      }
      EXPECT_EQ(table.duplicates, std::ssize(keys) - std::ssize(expected));
      EXPECT_TRUE(std::ranges::equal(
          table.Entries<WideEntry>(), expected, [](const WideEntry& got, const auto& wanted) {
            return got.code() == wanted.first && got.value == wanted.second + (int64_t{1} << 40);
          }));
    }
  }
}

TEST(Table, NoPatternOfKeysMakesAnIndexDegenerate) {
  const std::map<std::string, std::function<int64_t(int64_t)>> patterns = {
      {"dense", [](int64_t i) { return i; }},
      {"high word only", [](int64_t i) { return i << 32; }},
      {"top bits only", [](int64_t i) { return i << 46; }},
      {"middle bits", [](int64_t i) { return i << 15; }},
      {"equal words", [](int64_t i) { return i << 32 | i; }},
      {"grid", [](int64_t i) { return i / 300 << 32 | i % 300; }},
      {"one outlier", [](int64_t i) { return i == 0 ? INT64_MAX : i; }},
      {"whole doubles", [](int64_t i) { return std::bit_cast<int64_t>(static_cast<double>(i)); }},
      {"timestamps", [](int64_t i) { return (1'700'000'000 + i * 60) * 1'000'000'000; }},
  };
  std::mt19937 random(2);
  for (const auto& [name, key_at] : patterns) {
    for (const int64_t size : {100, 1000, 100'000}) {
      SCOPED_TRACE(testing::Message() << name << ", " << size);
      std::vector<int64_t> keys(size);
      for (int64_t i = 0; i < size; ++i) keys[i] = key_at(i);
      const Table table =
          TableOf(keys, {static_cast<uint32_t>(random()), static_cast<uint32_t>(random())});

      const Index sorted = BuildIndex(table, IndexKind::kSorted, Device::kCuda).value();
      EXPECT_LE(LargestGroup(sorted), 32);
      EXPECT_LE(sorted.bytes(), 18 * size);
      const Index hash = BuildIndex(table, IndexKind::kHash, Device::kCuda).value();
      EXPECT_EQ(hash.view.kind, IndexKind::kHash);
      EXPECT_LE(hash.bytes(), 24 * size);
    }
  }
}

TEST(Table, OnlyAGpuGetsACoarseDirectory) {
  std::vector<int64_t> keys(500'000);
  std::iota(keys.begin(), keys.end(), 0);
  const Table table = TableOf(keys, {3, 4});
  EXPECT_TRUE(BuildIndex(table, IndexKind::kSorted, Device::kCuda)->view.sorted.is_coarse);
  EXPECT_FALSE(BuildIndex(table, IndexKind::kSorted, Device::kCpu)->view.sorted.is_coarse);
}

TEST(Table, KeysChosenAgainstOneCoderAreHarmlessUnderAnother) {
  const KeyCoder known{3, 4};
  std::vector<int64_t> keys;
  for (int64_t key = 0; keys.size() < 2000; ++key) {
    if (TopOf(known.Code(key)) >> 20 == 0) keys.push_back(key);
  }
  EXPECT_EQ(BuildIndex(TableOf(keys, known), IndexKind::kHash, Device::kCuda)->view.kind,
            IndexKind::kSorted);

  const Table table = TableOf(keys, {0x9abcdef1, 0x2468ace0});
  EXPECT_EQ(BuildIndex(table, IndexKind::kHash, Device::kCuda)->view.kind, IndexKind::kHash);
  EXPECT_LE(LargestGroup(BuildIndex(table, IndexKind::kSorted, Device::kCuda).value()), 32);
  EXPECT_NE(RandomKeyCoder().Code(int64_t{1} << 40), RandomKeyCoder().Code(int64_t{1} << 40));
}

TEST(Table, SmallKeysAndValuesTakeHalfTheSpace) {
  const std::vector<int64_t> small = {INT32_MIN, -1, INT32_MAX};
  const std::vector<int64_t> large = {INT32_MIN, -1, int64_t{INT32_MAX} + 1};
  const auto bytes = [](const auto& keys, const auto& values) {
    return BuildTable({.keys = keys.data(), .values = values.data(), .size = 3})->entries.size();
  };
  EXPECT_EQ(bytes(small, small), 24);
  EXPECT_EQ(bytes(large, small), 48);
  EXPECT_EQ(bytes(small, large), 48);
}

TEST(Table, TooManyKeysAreRefusedUnread) {
  EXPECT_EQ(BuildTable({.size = kMaxTableKeys + 1}).status().code(),
            absl::StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace fenc

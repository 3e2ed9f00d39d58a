#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <vector>

#include "tests/support/target_test.h"

namespace fenc {
namespace {

constexpr DataType kLookupTypes[] = {DataType::kInt16, DataType::kInt32, DataType::kInt64,
                                     DataType::kFp32, DataType::kFp64};
constexpr int kDefault = -7;

template <typename Key>
struct KeyOrder {
  // All NaNs are one key, after the rest.
  bool operator()(Key a, Key b) const { return !std::isnan(a) && (std::isnan(b) || a < b); }
};

class LookupTest : public TargetTest {
 protected:
  // Checks both indexes against a std::map.
  template <typename Key, typename Bits>
  void Check(const std::vector<Key>& keys, const std::vector<Bits>& values,
             const std::vector<Key>& queries, DataType key_type = DataType::kInt64,
             DataType value_type = DataType::kInt64) {
    std::map<Key, Bits, KeyOrder<Key>> reference;
    for (size_t i = 0; i < keys.size(); ++i) reference.emplace(keys[i], values[i]);
    std::vector<Bits> expected;
    std::vector<int64_t> unknown;
    for (const Key& query : queries) {
      const auto found = reference.find(query);
      if (found == reference.end()) unknown.push_back(std::ssize(expected));
      expected.push_back(found == reference.end() ? Bits{kDefault} : found->second);
    }
    const Table table =
        BuildTable({key_type, value_type, keys.data(), values.data(), std::ssize(keys)}, coder)
            .value();
    Expect(BothIndexes(table), {std::ssize(queries), key_type, value_type, kDefault, true},
           BufferOf(queries), expected, unknown);
  }

  static std::vector<Index> BothIndexes(const Table& table) {
    return {BuildIndex(table, IndexKind::kSorted, Device::kCuda).value(),
            BuildIndex(table, IndexKind::kHash, Device::kCuda).value()};
  }

  template <typename Bits>
  void Expect(const std::vector<Index>& indexes, const LookupStep& step, const HostBuffer& queries,
              const std::vector<Bits>& expected, const std::vector<int64_t>& unknown) {
    for (const Index& index : indexes) {
      SCOPED_TRACE(testing::Message() << NameOf(index.view.kind) << ", " << index.bytes()
                                      << " bytes, " << step.count << " queries");
      const StepResult result =
          RunStep(step, {queries}, {step.count * SizeOf(step.value_type)}, &index);
      ASSERT_TRUE(VectorOf<Bits>(result.outputs[0]) == expected);
      ASSERT_EQ(result.status.unknown_keys, unknown.size());
      ASSERT_EQ(result.status.failed(), !unknown.empty());
      if (!unknown.empty()) {
        ASSERT_EQ(result.status.first_failing_element(), unknown.front());
      }
    }
  }

  // Key i is (3 * i + first) * scale and its value is i, so the answers need no reference map.
  void CheckSpaced(int64_t size, std::initializer_list<int64_t> counts, int64_t first,
                   int64_t scale) {
    std::vector<int64_t> keys(size);
    std::vector<int64_t> values(size);
    for (int64_t i = 0; i < size; ++i) {
      keys[i] = (3 * i + first) * scale;
      values[i] = i;
    }
    const std::vector<Index> indexes = BothIndexes(
        BuildTable({.keys = keys.data(), .values = values.data(), .size = size}, coder).value());
    for (const int64_t count : counts) {
      std::vector<int64_t> queries(count);
      std::vector<int64_t> expected(count);
      std::vector<int64_t> unknown;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t pick = Uniform(0, 10 * size - 1);
        const bool known = pick % 10 != 0;
        queries[i] = keys[pick / 10] + (known ? 0 : 1);
        expected[i] = known ? pick / 10 : kDefault;
        if (!known) unknown.push_back(i);
      }
      Expect(indexes, {.count = count, .default_value = kDefault, .unknown_fails = true},
             BufferOf(queries), expected, unknown);
    }
  }

  // Any bits at all: NaNs, denormals and huge values included.
  template <typename T>
  std::vector<T> RandomBits(size_t size) {
    std::vector<T> values(size);
    for (T& value : values) {
      const uint64_t bits = random();
      std::memcpy(&value, &bits, sizeof(value));
    }
    return values;
  }

  KeyCoder coder{0x1234567, 0x89abcdef};
};

TEST_P(LookupTest, EveryPairOfTypes) {
  for (const DataType key_type : kLookupTypes) {
    for (const DataType value_type : kLookupTypes) {
      SCOPED_TRACE(testing::Message() << NameOf(key_type) << " to " << NameOf(value_type));
      WithKeyType(key_type, [&]<typename Key>(Key) {
        WithValueBits(value_type, [&]<typename Bits>(Bits) {
          std::vector<Key> queries = RandomBits<Key>(700);
          const std::vector<Key> keys(queries.begin(), queries.begin() + 500);
          std::ranges::shuffle(queries, random);
          Check(keys, RandomBits<Bits>(keys.size()), queries, key_type, value_type);
        });
      });
    }
  }
}

TEST_P(LookupTest, NoIntegerIsReserved) {
  constexpr int64_t kBig = int64_t{1} << 53;
  const std::vector<int64_t> edges = {
      INT64_MIN, int64_t{INT32_MIN} - 1, INT32_MIN,  -1,   0,        1,
      INT32_MAX, int64_t{INT32_MAX} + 1, UINT32_MAX, kBig, kBig + 1, INT64_MAX};
  Check(edges, edges, edges);
  for (const int64_t key : edges) {
    Check<int64_t, int64_t>({key}, {5}, edges);
    Check<int64_t, int64_t>({1}, {key}, edges);
  }
}

TEST_P(LookupTest, FloatsMatchByValueAndNanMatchesNan) {
  const auto check = [&]<typename T>(T payload_nan, DataType type) {
    using Limits = std::numeric_limits<T>;
    const std::vector<T> edges = {
        T{0},   -T{0},  Limits::quiet_NaN(),  -payload_nan,          Limits::infinity(),
        T(1.2), T(1.7), Limits::denorm_min(), -Limits::denorm_min(), -Limits::infinity()};
    for (const T key : edges) Check<T, int64_t>({key}, {5}, edges, type);
  };
  check(std::bit_cast<float>(0x7f800001), DataType::kFp32);
  check(std::bit_cast<double>(0x7ff0000000000001), DataType::kFp64);
}

TEST_P(LookupTest, AnEmptyTableGivesTheDefault) { Check<int64_t, int64_t>({}, {}, {0, -1, 9}); }

TEST_P(LookupTest, BatchesThatEndAtWarpBlockAndTileEdges) {
  for (const int64_t edge : {2, 32, 256, 512, 1024, 4096})
    CheckSpaced(100, {edge - 1, edge, edge + 1}, -50, 1);
}

TEST_P(LookupTest, TablesOfEverySmallSize) {
  for (int64_t size = 1; size <= 70; ++size)
    CheckSpaced(size, {200}, 0, size % 2 == 0 ? 1 : 1LL << 33);
}

TEST_P(LookupTest, TablesOfSeveralPartitions) {
  CheckSpaced(100'000, {50'000}, -1000, 1);
  CheckSpaced(100'000, {50'000}, -1000, int64_t{1} << 32);
}

TEST_P(LookupTest, BatchesThatEndWhileSlotsArePrefetched) {
  CheckSpaced(40'000, {1, 64, 65, 129, 257, 1023, 1024, 1025, 1024 + 130}, -50, int64_t{1} << 32);
}

TEST_P(LookupTest, KeysChosenToShareOneDirectoryGroup) {
  std::vector<int64_t> queries;
  for (int64_t key = 0; queries.size() < 600; ++key) {
    if (TopOf(coder.Code(key)) >> 22 == 512) queries.push_back(key);
  }
  std::vector<int64_t> keys = queries;
  keys.resize(400);
  Check(keys, keys, queries);
}

TEST_P(LookupTest, AnUnknownKeyFailsOnlyAStrictStep) {
  const std::vector<int64_t> keys = {1};
  const Index index =
      BuildIndex(BuildTable({.keys = keys.data(), .values = keys.data(), .size = 1}).value(),
                 IndexKind::kHash, Device::kCuda)
          .value();
  const StepResult result =
      RunStep(LookupStep{.count = 2}, {BufferOf<int64_t>({1, 2})}, {16}, &index);
  EXPECT_EQ(result.status.unknown_keys, 1);
  EXPECT_FALSE(result.status.failed());
}

FENC_TEST_ON(LookupTest, AllTargets());

// The sizes at which the GPU stages a whole metadata, stages part of one, and streams its entries.
// At the last the CPU prefetches pilots too, and a batch may end at any of its stages.
class LargeLookupTest : public LookupTest {};

TEST_P(LargeLookupTest, EveryCachingMode) {
  for (const int64_t scale : {int64_t{1}, int64_t{1} << 20}) {
    CheckSpaced(60'000, {1'100'003}, 1, scale);
    CheckSpaced(scale == 1 ? 600'001 : 1'000'001, {1025, 2'800'001}, 1, scale);
    CheckSpaced(scale == 1 ? 8'000'000 : 4'000'000, {1, 64, 65, 128, 129, 193, 1025, 300'000}, 1,
                scale);
  }
}

FENC_TEST_ON(LargeLookupTest, EachDevice());

}  // namespace
}  // namespace fenc

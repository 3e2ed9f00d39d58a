#include "kernels/table/text_table.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <span>

#include "base/status.h"
#include "kernels/core/table_view.h"
#include "kernels/core/text_key.h"
#include "kernels/core/word.h"
#include "kernels/table/parallel_for.h"
#include "kernels/table/release_pages.h"

namespace fenc {
namespace {

// A place in the arena counts in units of a record's header.
int64_t UnitsOf(Text key) {
  return TextRecord::BytesFor(RefOf(key).size) / int64_t{sizeof(TextRecord)};
}

int64_t PackedKey(Text key) { return PackText(RefOf(key)); }

int64_t HashedKey(Text key, uint64_t seed) {
  return HashText(RefOf(key), TextBlock::Of(RefOf(key), 0), seed);
}

// Whether two different strings have one hash, so that the table dropped one as a duplicate.
bool HashesCollide(const Table& table, std::span<const Text> keys) {
  if (table.duplicates == 0) return false;
  return WithEntryType(table.narrow, [&]<typename Entry>(Entry) {
    return std::ranges::any_of(keys, [&](Text key) {
      const auto kept = std::ranges::lower_bound(table.Entries<Entry>(),
                                                 table.coder.Code(HashedKey(key, table.text_seed)),
                                                 {}, &Entry::code);
      Word value = 0;
      return !table.texts.data<TextRecord>()[kept->value].Read(RefOf(key),
                                                               TextBlock::Of(RefOf(key), 0), value);
    });
  });
}

absl::StatusOr<Table> BuildPacked(TableSource source, std::span<const Text> keys) {
  FENC_ASSIGN_OR_RETURN(const HostBuffer packed, HostBuffer::Allocate(source.size * 8));
  std::ranges::transform(keys, packed.data<int64_t>(), PackedKey);
  source.key_type = DataType::kInt64;
  source.keys = packed.data();
  FENC_ASSIGN_OR_RETURN(Table table, BuildTable(source));
  ReleasePages(packed);
  table.packs_text = true;
  return table;
}

// A table from the hash of each key to the place that its record will have in the arena.
absl::StatusOr<Table> BuildDirectory(const TableSource& source, std::span<const Text> keys,
                                     uint64_t seed) {
  FENC_ASSIGN_OR_RETURN(const HostBuffer records, HostBuffer::Allocate(source.size * 8));
  FENC_ASSIGN_OR_RETURN(const HostBuffer hashes, HostBuffer::Allocate(source.size * 8));
  std::transform_exclusive_scan(keys.begin(), keys.end(), records.data<Word>(), Word{0},
                                std::plus(), UnitsOf);
  ParallelFor(BuildThreads(source.size), source.size, [&](int, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) hashes.data<int64_t>()[i] = HashedKey(keys[i], seed);
  });
  absl::StatusOr<Table> table = BuildTable({.keys = hashes.data(),
                                            .values = records.data(),
                                            .size = source.size,
                                            .last_duplicate_wins = source.last_duplicate_wins});
  ReleasePages(records);
  ReleasePages(hashes);
  return table;
}

void WriteRecords(const TableSource& source, std::span<const Text> keys, TextRecord* next) {
  for (int64_t i = 0; i < source.size; ++i) {
    const TextRef key = RefOf(keys[i]);
    *next = {LoadWord(source.value_type, source.values, i), key.size};
    auto* blocks = reinterpret_cast<TextBlock*>(next + 1);
    for (int64_t block = 0; block < UnitsOf(keys[i]) - 1; ++block)
      blocks[block] = TextBlock::Of(key, block * TextBlock::kBytes);
    next += UnitsOf(keys[i]);
  }
}

absl::StatusOr<Table> BuildHashed(const TableSource& source, std::span<const Text> keys) {
  const int64_t units =
      std::transform_reduce(keys.begin(), keys.end(), int64_t{0}, std::plus(), UnitsOf);
  FENC_ASSIGN_OR_RETURN(const HostBuffer arena, HostBuffer::Allocate(units * sizeof(TextRecord)));

  // Even with a billion keys, only one seed in 36 collides.
  for (int attempt = 0; attempt < 16; ++attempt) {
    std::random_device random;
    const uint64_t seed = std::uniform_int_distribution<uint64_t>()(random);
    FENC_ASSIGN_OR_RETURN(Table table, BuildDirectory(source, keys, seed));
    // Pages take memory only once written, so the arena does not add to the peak of that step.
    WriteRecords(source, keys, arena.data<TextRecord>());
    table.text_seed = seed;
    table.texts = arena;
    if (!HashesCollide(table, keys)) return table;
  }
  return Invalid("its keys collide under every hash seed that was tried");
}

}  // namespace

absl::StatusOr<Table> BuildTextTable(const TableSource& source) {
  const std::span keys(static_cast<const Text*>(source.keys), source.size);
  const bool packable = std::ranges::find(keys, kNotPackable, PackedKey) == keys.end();
  return packable ? BuildPacked(source, keys) : BuildHashed(source, keys);
}

}  // namespace fenc

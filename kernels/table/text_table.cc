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

// A record in the arena is a value and then its key.
int64_t RecordBytes(Text key) {
  return int64_t{sizeof(Word)} + kTextHeaderBytes + std::ssize(ViewOf(key));
}

// Whether two different strings have one hash, so that the table dropped one as a duplicate.
bool HashesCollide(const Table& table, std::span<const Text> keys, uint64_t seed) {
  if (table.duplicates == 0) return false;
  return WithEntryType(table.narrow, [&]<typename Entry>(Entry) {
    return std::ranges::any_of(keys, [&](const Text& key) {
      int64_t hash = 0;
      HashTexts({&key, 1}, seed, &hash);
      const auto kept = std::ranges::lower_bound(table.Entries<Entry>(), table.coder.Code(hash), {},
                                                 &Entry::code);
      return ViewOf(TextOfWord(kept->value) + sizeof(Word)) != ViewOf(key);
    });
  });
}

absl::StatusOr<Table> BuildPacked(TableSource source, std::span<const Text> keys) {
  FENC_ASSIGN_OR_RETURN(const HostBuffer packed, HostBuffer::Allocate(source.size * 8));
  std::ranges::transform(keys, packed.data<int64_t>(), PackText);
  source.key_type = DataType::kInt64;
  source.keys = packed.data();
  FENC_ASSIGN_OR_RETURN(Table table, BuildTable(source));
  ReleasePages(packed);
  table.packs_text = true;
  return table;
}

// A table from the hash of each key to the place that its record will have in the arena.
absl::StatusOr<Table> BuildDirectory(const TableSource& source, std::span<const Text> keys,
                                     uint64_t seed, Text arena) {
  FENC_ASSIGN_OR_RETURN(const HostBuffer records, HostBuffer::Allocate(source.size * 8));
  FENC_ASSIGN_OR_RETURN(const HostBuffer hashes, HostBuffer::Allocate(source.size * 8));
  std::transform_exclusive_scan(keys.begin(), keys.end(), records.data<Word>(),
                                reinterpret_cast<Word>(arena), std::plus(), RecordBytes);
  ParallelFor(BuildThreads(source.size), source.size, [&](int, int64_t begin, int64_t end) {
    HashTexts(keys.subspan(begin, end - begin), seed, hashes.data<int64_t>() + begin);
  });
  absl::StatusOr<Table> table = BuildTable({.keys = hashes.data(),
                                            .values = records.data(),
                                            .size = source.size,
                                            .last_duplicate_wins = source.last_duplicate_wins});
  ReleasePages(records);
  ReleasePages(hashes);
  return table;
}

void WriteRecords(const TableSource& source, std::span<const Text> keys, char* arena) {
  for (int64_t i = 0; i < source.size; ++i) {
    const Word value = LoadWord(source.value_type, source.values, i);
    std::memcpy(arena, &value, sizeof(value));
    arena = WriteText(ViewOf(keys[i]), arena + sizeof(value));
  }
}

absl::StatusOr<Table> BuildHashed(const TableSource& source, std::span<const Text> keys) {
  const int64_t bytes =
      std::transform_reduce(keys.begin(), keys.end(), int64_t{0}, std::plus(), RecordBytes);
  FENC_ASSIGN_OR_RETURN(const HostBuffer arena, HostBuffer::Allocate(bytes));

  // Even with a billion keys, only one seed in 36 collides.
  for (int attempt = 0; attempt < 16; ++attempt) {
    const uint64_t seed = std::random_device()();
    FENC_ASSIGN_OR_RETURN(Table table, BuildDirectory(source, keys, seed, arena.data<char>()));
    // Pages take memory only once written, so the arena does not add to the peak of that step.
    WriteRecords(source, keys, arena.data<char>());
    if (HashesCollide(table, keys, seed)) continue;
    table.text_seed = seed;
    table.texts = arena;
    return table;
  }
  return Invalid("its keys collide under every hash seed that was tried");
}

}  // namespace

absl::StatusOr<Table> BuildTextTable(const TableSource& source) {
  const std::span keys(static_cast<const Text*>(source.keys), source.size);
  const bool packable = std::ranges::find(keys, kNotPackable, PackText) == keys.end();
  return packable ? BuildPacked(source, keys) : BuildHashed(source, keys);
}

}  // namespace fenc

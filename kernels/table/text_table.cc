#include "kernels/table/text_table.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <span>

#include "kernels/core/status_macros.h"
#include "kernels/core/table_view.h"
#include "kernels/core/text.h"
#include "kernels/core/word.h"
#include "kernels/table/parallel_for.h"

namespace fenc {
namespace {

// Whether two different strings were taken for duplicates.
bool HashesCollide(const Table& table, std::span<const Text> keys, const int64_t* hashes) {
  if (table.duplicates == 0) return false;
  return WithEntryType(table.narrow, [&]<typename Entry>(Entry) {
    for (size_t i = 0; i < keys.size(); ++i) {
      const auto kept = std::ranges::lower_bound(table.Entries<Entry>(),
                                                 table.coder.Code(hashes[i]), {}, &Entry::code);
      if (ViewOf(TextOfWord(kept->value) + sizeof(Word)) != ViewOf(keys[i])) return true;
    }
    return false;
  });
}

absl::StatusOr<Table> BuildPacked(TableSource source, std::span<const Text> keys) {
  FENC_ASSIGN_OR_RETURN(const HostBuffer packed, HostBuffer::Allocate(source.size * 8));
  std::ranges::transform(keys, packed.data<int64_t>(), PackText);
  source.key_type = DType::kInt64;
  source.keys = packed.data();
  FENC_ASSIGN_OR_RETURN(Table table, BuildTable(source));
  table.packs_text = true;
  return table;
}

absl::StatusOr<Table> BuildHashed(const TableSource& source, std::span<const Text> keys) {
  const int64_t bytes = std::transform_reduce(
      keys.begin(), keys.end(), int64_t{0}, std::plus(),
      [](Text key) { return int64_t{sizeof(Word)} + kTextHeaderBytes + std::ssize(ViewOf(key)); });
  FENC_ASSIGN_OR_RETURN(const HostBuffer arena, HostBuffer::Allocate(bytes));
  FENC_ASSIGN_OR_RETURN(const HostBuffer records, HostBuffer::Allocate(source.size * 8));
  FENC_ASSIGN_OR_RETURN(const HostBuffer hashes, HostBuffer::Allocate(source.size * 8));
  char* next = arena.data<char>();
  for (int64_t i = 0; i < source.size; ++i) {
    records.data<Text>()[i] = next;
    const Word value = LoadWord(source.value_type, source.values, i);
    std::memcpy(next, &value, sizeof(value));
    next = WriteText(ViewOf(keys[i]), next + sizeof(value));
  }

  // Even with a billion keys, only one seed in 36 collides.
  for (int attempt = 0; attempt < 16; ++attempt) {
    const uint64_t seed = std::random_device()();
    ParallelFor(BuildThreads(source.size), source.size, [&](int, int64_t begin, int64_t end) {
      HashTexts(keys.subspan(begin, end - begin), seed, hashes.data<int64_t>() + begin);
    });
    FENC_ASSIGN_OR_RETURN(Table table,
                          BuildTable({.keys = hashes.data(),
                                      .values = records.data(),
                                      .size = source.size,
                                      .last_duplicate_wins = source.last_duplicate_wins}));
    if (HashesCollide(table, keys, hashes.data<int64_t>())) continue;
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

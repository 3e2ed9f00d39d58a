// A lookup index as kernels see it: two flat arrays and the arithmetic that addresses them.
//
// A lookup turns the key into a code (see KeyCoder), reads `metadata` to learn where that code
// would be in `entries`, and compares it with the code stored there. For example:
//
//   sorted  The code falls in cell 2 of a directory group whose first entry is 100 and whose
//           cells end at 1, 1, 3, ... A binary search covers entries [101, 103).
//   hash    The code falls in a bucket whose pilot, a one-byte hash seed, is 7. Hashing the code
//           with 7 gives the only slot that can hold it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/host_device.h"
#include "kernels/core/directory.h"
#include "kernels/core/key.h"

namespace fenc {

enum class IndexKind : uint8_t { kSorted, kHash };

constexpr const char* NameOf(IndexKind kind) {
  return kind == IndexKind::kSorted ? "sorted" : "hash";
}

// A key's code beside its value, so that a hit costs one memory access.
struct alignas(16) WideEntry {
  static FENC_HOST_DEVICE WideEntry Of(uint64_t code, int64_t value) { return {code, value}; }
  FENC_HOST_DEVICE uint64_t code() const { return stored_code; }

  uint64_t stored_code;
  int64_t value;
};

// Half the size, for tables whose keys and values all fit in an int32.
struct alignas(8) NarrowEntry {
  static FENC_HOST_DEVICE NarrowEntry Of(uint64_t code, int64_t value) {
    return {TopOf(code), static_cast<int32_t>(value)};
  }
  FENC_HOST_DEVICE uint64_t code() const { return uint64_t{top} << 32; }

  uint32_t top;
  int32_t value;
};

// Calls visit(WideEntry{}) or visit(NarrowEntry{}).
template <typename Visit>
FENC_HOST_DEVICE auto WithEntryType(bool narrow, Visit&& visit) {
  return narrow ? visit(NarrowEntry{}) : visit(WideEntry{});
}

// The hash index is a perfect hash. A code picks a bucket of a few keys; the bucket's one-byte
// pilot was chosen to send those keys to slots of their own. Every lookup is therefore two reads.
// Spare slots repeat a real entry, so no key has to be reserved to mean "empty".
//
// Partitions are small, which keeps the search for pilots in the cache and every product here
// within 32 bits.
struct HashLayout {
  static constexpr int kSlotBits = 14;  // A partition has fewer slots than two to this power.

  uint32_t partition_bits = 0;
  uint32_t buckets_per_partition = 0;
  uint32_t slots_per_partition = 0;

  FENC_HOST_DEVICE uint32_t partitions() const { return 1U << partition_bits; }

  FENC_HOST_DEVICE uint32_t PartitionOf(SplitCode code) const {
    return code.top >> 1 >> (31 - partition_bits);
  }

  // Buckets are uneven on purpose, by a cubic curve: large ones are placed while there is room, and
  // the many small ones fill the gaps.
  FENC_HOST_DEVICE uint32_t BucketInPartition(SplitCode code) const {
    const uint32_t place = code.top << partition_bits >> 16;
    const uint32_t cube = (place * place >> 16) * place >> 16;
    return (cube * 3 + place) * buckets_per_partition >> 18;
  }

  FENC_HOST_DEVICE uint32_t SlotInPartition(SplitCode code, uint32_t pilot) const {
    const uint32_t salt = pilot * 0x9e3779b1U;
    const uint32_t mixed = (code.top ^ salt) * 0xc2b2ae3dU + (code.bottom ^ salt) * 0x27d4eb2fU;
    return (mixed >> kSlotBits) * slots_per_partition >> (32 - kSlotBits);
  }

  // Pilots are stored bucket by bucket, not partition by partition. That puts those of the large
  // buckets, which are read most, at the front.
  FENC_HOST_DEVICE uint32_t PilotAt(uint32_t partition, uint32_t bucket) const {
    return bucket << partition_bits | partition;
  }

  FENC_HOST_DEVICE uint32_t PilotOf(SplitCode code) const {
    return PilotAt(PartitionOf(code), BucketInPartition(code));
  }

  FENC_HOST_DEVICE uint32_t SlotOf(SplitCode code, uint32_t pilot) const {
    return PartitionOf(code) * slots_per_partition + SlotInPartition(code, pilot);
  }
};

// A Bloom filter over the top halves of some codes, with two bits for each in one word. With a word
// for each code, it passes under 1% of all the others.
struct CodeFilter {
  static FENC_HOST_DEVICE uint32_t BitsOf(uint32_t top) {
    return 1U << (top & 31) | 1U << (top >> 5 & 31);
  }
  FENC_HOST_DEVICE uint32_t PlaceOf(uint32_t top) const { return ScaleTo(top, size); }
  FENC_HOST_DEVICE bool MayHave(uint32_t top) const {
    return (BitsOf(top) & ~words[PlaceOf(top)]) == 0;
  }

  const uint32_t* words = nullptr;
  uint32_t size = 0;
};

struct TableDelta;

// Points into the memory of the device that will read it.
struct TableView {
  IndexKind kind = IndexKind::kSorted;
  bool narrow = false;
  KeyCoder coder;
  // For string keys; see text_table.h.
  bool packs_text = false;
  uint64_t text_seed = 0;
  SortedLayout sorted;
  HashLayout hash;
  int64_t entry_bytes = 0;
  int64_t metadata_bytes = 0;
  const void* entries = nullptr;
  const void* metadata =
      nullptr;                  // A directory's groups, or pilots; a whole number of 64-bit words.
  const void* texts = nullptr;  // TextRecords, unless the keys are numbers or are packed.

  // An index is never edited. These are for a table that has been updated since its index was
  // built.
  const TableDelta* delta = nullptr;
  CodeFilter changed;                        // The codes that the delta's keys have in this index.
  const std::byte* added_vectors = nullptr;  // If the table's values are vectors; see BagStep.
};

// The keys that have been set or deleted, as a small table of their own.
struct TableDelta {
  TableView index;
  // Two words that are no key's value. A deleted key has the first in the index.
  int64_t deleted = 0;
  int64_t unchanged = 0;
};

}  // namespace fenc

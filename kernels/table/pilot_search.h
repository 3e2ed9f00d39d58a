// Finds, for one partition of the hash index, pilots under which no two keys share a slot.
//
// A pilot is a one-byte hash seed that a bucket's keys share. If pilot 0 sends a bucket's two keys
// to slots 4 and 9, and 9 is taken, the search tries pilot 1, and so on until both slots are free.
//
// The method is that of the PTHash and PtrHash papers: place the largest buckets first, and when a
// bucket fits under no pilot, evict the smallest buckets in its way and place them again.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/core/table_view.h"

namespace fenc {

// Keeps its working memory from one partition to the next.
class PilotSearch {
 public:
  explicit PilotSearch(HashLayout layout) : layout_(layout) {}

  // `codes` are sorted and distinct. Writes one pilot a bucket. Gives up after a bounded effort.
  bool Run(std::span<const uint64_t> codes, uint8_t* pilots);

 private:
  static constexpr uint32_t kPilots = 256;
  static constexpr uint32_t kNoBucket = UINT32_MAX;

  void GroupIntoBuckets();
  std::span<const uint64_t> CodesOf(uint32_t bucket) const;
  bool PlaceInFreeSlots(uint32_t bucket);
  bool PlaceByEvicting(uint32_t bucket);
  // The cost of evicting the buckets in this pilot's way; nothing if the pilot cannot be used or
  // costs `to_beat` or more.
  std::optional<uint64_t> EvictionCost(uint32_t bucket, uint32_t pilot, uint64_t to_beat);
  // Fails, and changes nothing, if two of the bucket's own keys collide.
  bool Occupy(uint32_t bucket, uint32_t pilot);
  void Vacate(std::span<const uint64_t> codes, uint32_t pilot);

  HashLayout layout_;
  std::span<const uint64_t> codes_;
  uint8_t* pilots_ = nullptr;
  std::vector<uint32_t> bucket_starts_;
  std::vector<uint32_t> waiting_;  // Buckets to place; the last goes first.
  std::vector<uint8_t> weights_;   // By slot: the size of the bucket there, capped; 0 if free.
  std::vector<uint32_t> owners_;   // By slot, where the weight is not 0.
  std::vector<uint32_t> trial_slots_;
  // The latest evictors may not be evicted in turn, or two buckets could trade places for ever.
  std::array<uint32_t, 8> protected_{};
  uint32_t evictions_ = 0;
};

}  // namespace fenc

// Finds, for one partition of the hash index, pilots under which no two keys share a slot.
//
// The method is that of the PTHash and PtrHash papers: place the largest buckets first, and when a
// bucket fits under no pilot, evict the lightest buckets in its way and place them again.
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
  // What evicting would cost; nothing if the pilot cannot be used.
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

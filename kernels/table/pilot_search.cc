#include "kernels/table/pilot_search.h"

#include <algorithm>
#include <numeric>

namespace fenc {
namespace {

constexpr size_t kHeaviest = 255;

uint8_t WeightOf(std::span<const uint64_t> bucket) { return std::min(bucket.size(), kHeaviest); }

}  // namespace

bool PilotSearch::Run(std::span<const uint64_t> codes, uint8_t* pilots) {
  codes_ = codes;
  pilots_ = pilots;
  std::fill_n(pilots, layout_.buckets_per_partition, 0);
  weights_.assign(layout_.slots_per_partition, 0);
  owners_.resize(layout_.slots_per_partition);
  protected_.fill(kNoBucket);
  evictions_ = 0;
  GroupIntoBuckets();

  while (!waiting_.empty()) {
    const uint32_t bucket = waiting_.back();
    waiting_.pop_back();
    if (PlaceInFreeSlots(bucket)) continue;
    if (evictions_ > layout_.buckets_per_partition || !PlaceByEvicting(bucket)) return false;
  }
  return true;
}

void PilotSearch::GroupIntoBuckets() {
  const uint32_t buckets = layout_.buckets_per_partition;
  bucket_starts_.assign(buckets + 1, 0);
  for (const uint64_t code : codes_) ++bucket_starts_[layout_.BucketInPartition(code) + 1];
  std::partial_sum(bucket_starts_.begin(), bucket_starts_.end(), bucket_starts_.begin());

  std::array<uint32_t, kHeaviest + 1> cursors{};
  for (uint32_t bucket = 0; bucket < buckets; ++bucket) ++cursors[WeightOf(CodesOf(bucket))];
  std::exclusive_scan(cursors.begin(), cursors.end(), cursors.begin(), 0U);
  waiting_.resize(buckets);
  for (uint32_t bucket = 0; bucket < buckets; ++bucket) {
    waiting_[cursors[WeightOf(CodesOf(bucket))]++] = bucket;
  }
}

std::span<const uint64_t> PilotSearch::CodesOf(uint32_t bucket) const {
  return codes_.subspan(bucket_starts_[bucket],
                        bucket_starts_[bucket + 1] - bucket_starts_[bucket]);
}

bool PilotSearch::PlaceInFreeSlots(uint32_t bucket) {
  // Trying a few pilots at once, with no early exit, avoids most mispredicted branches.
  constexpr uint32_t kAtOnce = 4;
  const std::span<const uint64_t> codes = CodesOf(bucket);
  for (uint32_t first = 0; first < kPilots; first += kAtOnce) {
    std::array<uint8_t, kAtOnce> taken{};
    for (const uint64_t code : codes) {
      for (uint32_t i = 0; i < kAtOnce; ++i) {
        taken[i] |= weights_[layout_.SlotInPartition(code, first + i)];
      }
    }
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      if (taken[i] == 0 && Occupy(bucket, first + i)) return true;
    }
  }
  return false;
}

bool PilotSearch::PlaceByEvicting(uint32_t bucket) {
  uint64_t best_cost = UINT64_MAX;
  std::optional<uint32_t> best;
  for (uint32_t i = 0; i < kPilots; ++i) {
    // A moving start breaks ties differently each time, which also helps to leave cycles.
    const uint32_t pilot = (i + evictions_ * 37) % kPilots;
    if (const std::optional<uint64_t> cost = EvictionCost(bucket, pilot, best_cost)) {
      best_cost = *cost;
      best = pilot;
    }
  }
  if (!best) return false;

  for (const uint64_t code : CodesOf(bucket)) {
    const uint32_t slot = layout_.SlotInPartition(code, *best);
    if (weights_[slot] == 0) continue;
    const uint32_t evicted = owners_[slot];
    Vacate(CodesOf(evicted), pilots_[evicted]);
    waiting_.push_back(evicted);
  }
  protected_[evictions_++ % protected_.size()] = bucket;
  return Occupy(bucket, *best);
}

std::optional<uint64_t> PilotSearch::EvictionCost(uint32_t bucket, uint32_t pilot,
                                                  uint64_t to_beat) {
  uint64_t cost = 0;
  trial_slots_.clear();
  for (const uint64_t code : CodesOf(bucket)) {
    const uint32_t slot = layout_.SlotInPartition(code, pilot);
    // Squared, because a large bucket is much harder to place again.
    cost += uint64_t{weights_[slot]} * weights_[slot];
    if (cost >= to_beat) return std::nullopt;
    trial_slots_.push_back(slot);
  }
  std::ranges::sort(trial_slots_);
  if (std::ranges::adjacent_find(trial_slots_) != trial_slots_.end()) return std::nullopt;
  for (const uint32_t slot : trial_slots_) {
    if (weights_[slot] != 0 && std::ranges::count(protected_, owners_[slot]) > 0) {
      return std::nullopt;
    }
  }
  return cost;
}

bool PilotSearch::Occupy(uint32_t bucket, uint32_t pilot) {
  const std::span<const uint64_t> codes = CodesOf(bucket);
  for (size_t i = 0; i < codes.size(); ++i) {
    const uint32_t slot = layout_.SlotInPartition(codes[i], pilot);
    if (weights_[slot] != 0) {
      Vacate(codes.first(i), pilot);
      return false;
    }
    weights_[slot] = WeightOf(codes);
    owners_[slot] = bucket;
  }
  pilots_[bucket] = pilot;
  return true;
}

void PilotSearch::Vacate(std::span<const uint64_t> codes, uint32_t pilot) {
  for (const uint64_t code : codes) weights_[layout_.SlotInPartition(code, pilot)] = 0;
}

}  // namespace fenc

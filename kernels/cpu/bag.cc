#include <algorithm>
#include <cstring>

#include "kernels/cpu/few_targets.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/bag.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "kernels/cpu/lookup_words-inl.h"
#include "kernels/cpu/stored_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// Gives the vectors of a range of items, in order. It finds them a run at a time, whatever lists
// they belong to, and prefetches those that come next.
class VectorReader {
 public:
  VectorReader(const BagStep& step, const StepArgs& args, ItemRange items)
      : step_(step),
        args_(args),
        buffers_(args.BuffersOf(step)),
        end_(items.end),
        first_(items.begin) {}

  // Null if the item has none, and the step has then failed.
  HWY_INLINE const std::byte* operator[](int64_t item) {
    constexpr int kAhead = 16;
    if (item < first_ || item >= end_) return nullptr;  // A client has changed the offsets.
    while (item >= first_ + size_) ReadRun();
    if (item - first_ + kAhead < size_) Prefetch(vectors_[item - first_ + kAhead]);
    return vectors_[item - first_];
  }

  // Items that no list keeps are looked up and checked like the others.
  void Finish() {
    while (first_ + size_ < end_) ReadRun();
  }

 private:
  HWY_INLINE void Prefetch(const std::byte* vector) const {
    // The hardware follows a longer one by itself.
    const int64_t bytes = std::min<int64_t>(step_.vector_bytes(), 512);
    for (int64_t at = 0; vector != nullptr && at < bytes; at += 64) __builtin_prefetch(vector + at);
  }

  void ReadRun() {
    first_ += size_;
    size_ = static_cast<int>(std::min<int64_t>(kRunWords, end_ - first_));
    const LookupStep& lookup = step_.lookup;
    Word ids[kRunWords];
    Word positions[kRunWords];
    WithStoredType(lookup.key_type, [&]<typename T>(T) {
      const auto* given = static_cast<const T*>(buffers_.ids);
      for (int i = 0; i < size_; ++i)
        ids[i] = given != nullptr ? ToWord(given[first_ + i]) : first_ + i;
    });
    if (step_.looks_up) {
      const int unknown = LookUpRun(args_, lookup.table, lookup.key_type, ids, size_,
                                    lookup.default_value, positions);
      buffers_.table_status->unknown_keys += unknown;
      if (unknown > 0 && lookup.unknown_fails) {
        const int at = FirstUnknown(args_.tables[lookup.table], lookup.key_type, ids, size_);
        buffers_.table_status->Fail(first_ + at, ids[at]);
      }
    }
    for (int i = 0; i < size_; ++i)
      vectors_[i] = buffers_.VectorAt(step_, first_ + i, step_.looks_up ? positions[i] : ids[i]);
  }

  const BagStep& step_;
  const StepArgs& args_;
  const BagBuffers buffers_;
  const int64_t end_;
  int64_t first_;
  int size_ = 0;
  const std::byte* vectors_[kRunWords];
};

void GatherVectors(const BagStep& step, const StepArgs& args) {
  const auto [begin, end] = args.share.Of(step.lists.items);
  VectorReader reader(step, args, {begin, end});
  const int64_t bytes = step.vector_bytes();
  for (int64_t item = begin; item < end; ++item) {
    std::byte* target = static_cast<std::byte*>(args.outputs[0]) + item * bytes;
    const std::byte* vector = reader[item];
    vector != nullptr ? std::memcpy(target, vector, bytes) : std::memset(target, 0, bytes);
  }
}

// `totals` has room for a whole number of the CPU's vectors.
template <typename T, typename Join>
HWY_INLINE void JoinInto(float* HWY_RESTRICT totals, const std::byte* vector, int64_t width,
                         Join join) {
  const hn::ScalableTag<float> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto* elements = reinterpret_cast<const T*>(vector);
  int64_t at = 0;
  for (; at + kLanes <= width; at += kLanes)
    hn::Store(join(hn::Load(d, totals + at), LoadStored(d, elements + at)), d, totals + at);
  if (at < width) {
    hn::Store(join(hn::Load(d, totals + at), LoadStored(d, elements + at, width - at)), d,
              totals + at);
  }
}

template <typename T>
void PoolVectors(const BagStep& step, const StepArgs& args) {
  const hn::ScalableTag<float> d;
  using Floats = hn::Vec<decltype(d)>;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const BagBuffers buffers = args.BuffersOf(step);
  const auto list = [&](int64_t row) {
    return step.lists.Of(row, buffers.offsets, buffers.status);
  };
  const auto [top, bottom] = args.share.Of(step.lists.rows);
  if (top == bottom) return;
  VectorReader reader(step, args, {list(top).begin, list(bottom - 1).end});
  const int64_t width = step.width;
  const bool takes_max = step.pooling == BagStep::Pooling::kMax;
  alignas(64) float totals[BagStep::kMaxPooledWidth];
  for (int64_t row = top; row < bottom; ++row) {
    const ItemRange kept = step.lists.Kept(list(row));
    const Floats start = hn::Set(d, takes_max && kept.size() > 0 ? -INFINITY : 0);
    for (int64_t at = 0; at < width; at += kLanes) hn::Store(start, d, totals + at);
    for (int64_t item = kept.begin; item < kept.end; ++item) {
      const std::byte* vector = reader[item];
      if (vector == nullptr) continue;
      const Floats weight = hn::Set(d, buffers.weights != nullptr ? buffers.weights[item] : 1);
      if (takes_max) {
        JoinInto<T>(totals, vector, width, [&](Floats best, Floats x) HWY_ATTR {
          x = hn::Mul(x, weight);
          return hn::IfThenElse(hn::Or(hn::Gt(x, best), hn::IsNaN(x)), x, best);
        });
      } else {
        JoinInto<T>(totals, vector, width, [&](Floats sum, Floats x) HWY_ATTR {
          return hn::Add(sum, hn::Mul(x, weight));
        });
      }
    }
    const bool divides = step.pooling == BagStep::Pooling::kMean && kept.size() > 0;
    const Floats count = hn::Set(d, static_cast<float>(kept.size()));
    T* target = static_cast<T*>(buffers.output) + row * width;
    for (int64_t at = 0; at < width; at += kLanes) {
      const Floats total = hn::Load(d, totals + at);
      StoreStored(divides ? hn::Div(total, count) : total, d, target + at,
                  std::min(kLanes, width - at));
    }
  }
  reader.Finish();
}

void Bag(const BagStep& step, const StepArgs& args) {
  if (step.pooling == BagStep::Pooling::kNone) return GatherVectors(step, args);
  step.type == DataType::kFp16 ? PoolVectors<Half>(step, args) : PoolVectors<float>(step, args);
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Bag);

void Run(const BagStep& step, const StepArgs& args) { HWY_DYNAMIC_DISPATCH(Bag)(step, args); }

}  // namespace fenc::cpu
#endif

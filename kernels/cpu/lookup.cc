#include <algorithm>
#include <cstring>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/lookup.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "kernels/cpu/probe-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// Work comes in bursts, which the hardware's prefetcher does not run ahead of.
template <typename T>
HWY_INLINE void PrefetchNextBlock(const T* block, int64_t remaining) {
  const int64_t end = std::min<int64_t>(int64_t{2} * CodeBlock::kSize, remaining);
  for (int64_t i = CodeBlock::kSize; i < end; i += 64 / sizeof(T)) __builtin_prefetch(block + i);
}

template <typename Key>
void CodeKeys(const Key* HWY_RESTRICT keys, int size, KeyCoder coder, CodeBlock& block) {
  for (int i = 0; i < size; ++i) block.Set(i, coder.Code(CanonicalKey(keys[i])));
}

template <typename Bits>
int ProbeInto(const TableView& table, const CodeBlock& block, int size, int64_t fallback,
              Bits* values) {
  if constexpr (sizeof(Bits) == sizeof(int64_t)) {
    return Probe(table, block, size, fallback, values);
  } else {
    int64_t words[CodeBlock::kSize];
    const int unknown = Probe(table, block, size, fallback, words);
    for (int i = 0; i < size; ++i) values[i] = static_cast<Bits>(words[i]);
    return unknown;
  }
}

void Lookup(const LookupStep& step, const StepArgs& args) {
  const TableView& table = args.tables[0];
  CodeBlock block;
  for (int64_t start = 0; start < step.count; start += CodeBlock::kSize) {
    const auto size = static_cast<int>(std::min<int64_t>(CodeBlock::kSize, step.count - start));
    WithKeyType(step.key_type, [&]<typename Key>(Key) {
      const Key* keys = static_cast<const Key*>(args.inputs[0]) + start;
      PrefetchNextBlock(keys, step.count - start);
      CodeKeys(keys, size, table.coder, block);
    });
    int unknown = 0;
    WithValueBits(step.value_type, [&]<typename Bits>(Bits) {
      Bits* values = static_cast<Bits*>(args.outputs[0]) + start;
      unknown = ProbeInto(table, block, size, step.default_value, values);
    });
    args.status->unknown_keys += unknown;
    if (unknown > 0 && step.unknown_fails && !args.status->failed()) {
      args.status->failure = ~static_cast<uint64_t>(start + FirstUnknown(table, block, size));
    }
  }
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Lookup);

void Run(const LookupStep& step, const StepArgs& args) { HWY_DYNAMIC_DISPATCH(Lookup)(step, args); }

}  // namespace fenc::cpu
#endif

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

template <typename Key>
void CodeKeys(const Key* HWY_RESTRICT keys, int size, KeyCoder coder, ProbeBlock& block) {
  for (int i = 0; i < size; ++i) block.Set(i, coder.Code(CanonicalKey(keys[i])));
}

template <typename Bits>
void StoreValues(const ProbeBlock& block, int size, Bits* HWY_RESTRICT values) {
  for (int i = 0; i < size; ++i) values[i] = static_cast<Bits>(block.values[i]);
}

void Lookup(const LookupStep& step, const StepArgs& args) {
  const TableView& table = args.tables[0];
  ProbeBlock block;
  for (int64_t start = 0; start < step.count; start += ProbeBlock::kSize) {
    const auto size = static_cast<int>(std::min<int64_t>(ProbeBlock::kSize, step.count - start));
    WithKeyType(step.key_type, [&]<typename Key>(Key) {
      CodeKeys(static_cast<const Key*>(args.inputs[0]) + start, size, table.coder, block);
    });
    const int unknown = Probe(table, size, step.default_value, block);
    WithValueBits(step.value_type, [&]<typename Bits>(Bits) {
      StoreValues(block, size, static_cast<Bits*>(args.outputs[0]) + start);
    });
    args.status->unknown_keys += unknown;
    if (unknown > 0 && step.unknown_fails && !args.status->failed()) {
      args.status->failure = ~static_cast<uint64_t>(start + FirstUnknown(table, size, block));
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

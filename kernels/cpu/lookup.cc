#include <algorithm>
#include <cstring>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/lookup.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "kernels/cpu/lookup_words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// Returns the keys of one run as words, in `buffer` unless they are words already.
const Word* ReadKeys(const LookupStep& step, const void* input, int64_t start, int size,
                     Word* buffer) {
  const Word* words = buffer;
  WithKeyType(step.key_type, [&]<typename Key>(Key) {
    const Key* keys = static_cast<const Key*>(input) + start;
    if constexpr (std::is_same_v<Key, Word>) {
      words = keys;
    } else {
      for (int i = 0; i < size; ++i) buffer[i] = ToWord(keys[i]);
      // Prefetch the next run's keys here, since the probe sees only `buffer`.
      for (int i = 0; i < size; i += 64 / sizeof(Key)) __builtin_prefetch(keys + size + i, 0, 2);
    }
  });
  return words;
}

void Lookup(const LookupStep& step, const StepArgs& args) {
  const TableView& table = args.tables[step.table];
  StepStatus& status = args.table_statuses[step.table];
  alignas(64) Word key_buffer[kRunWords];
  alignas(64) Word value_buffer[kRunWords];
  const auto [begin, end] = args.share.Of(step.count, CodeBlock::kSize);
  for (int64_t start = begin; start < end; start += kRunWords) {
    const auto size = static_cast<int>(std::min<int64_t>(kRunWords, end - start));
    const Word* keys = ReadKeys(step, args.inputs[0], start, size, key_buffer);
    int unknown = 0;
    WithValueBits(step.value_type, [&]<typename Bits>(Bits) {
      Bits* values = static_cast<Bits*>(args.outputs[0]) + start;
      if constexpr (std::is_same_v<Bits, Word>) {
        unknown =
            LookUpRun(args, step.table, step.key_type, keys, size, step.default_value, values);
      } else {
        unknown = LookUpRun(args, step.table, step.key_type, keys, size, step.default_value,
                            value_buffer);
        for (int i = 0; i < size; ++i) values[i] = static_cast<Bits>(value_buffer[i]);
      }
    });
    status.unknown_keys += unknown;
    if (unknown > 0 && step.unknown_fails && !status.failed()) {
      const int first = FirstUnknown(table, step.key_type, keys, size);
      status.Fail(start + first, keys[first]);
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

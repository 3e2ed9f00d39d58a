// Looks one key up, on either device. The kernels that take many keys at once have faster ways to
// search an index, and come here for the rest.
#pragma once

#include <cstdint>

#include "kernels/core/table_view.h"
#include "kernels/core/text_key.h"
#include "kernels/core/word.h"

namespace fenc {

// Each function that finds something overwrites `value` if it does, and returns whether it did. A
// key is a TextRef, or a canonical number.

FENC_HOST_DEVICE bool FindCode(const TableView& table, uint64_t code, int64_t& value) {
  return WithEntryType(table.narrow, [&](auto entry) {
    const auto* entries = static_cast<const decltype(entry)*>(table.entries);
    if (table.kind == IndexKind::kHash) {
      const uint8_t pilot = static_cast<const uint8_t*>(table.metadata)[table.hash.PilotOf(code)];
      entry = entries[table.hash.SlotOf(code, pilot)];
      value = entry.code() == code ? entry.value : value;
      return entry.code() == code;
    }
    SearchRange range = table.sorted.WithGroupType([&](auto group) {
      const auto* directory = static_cast<const decltype(group)*>(table.metadata);
      return table.sorted.RangeOf(code, directory + table.sorted.GroupOf(code));
    });
    bool hit = false;
    while (!range.empty()) {
      entry = entries[range.pivot];
      hit = range.Halve(code, entry, value);
    }
    return hit;
  });
}

// The number that the table's index has for a key.
FENC_HOST_DEVICE int64_t NumberOf(const TableView& /*table*/, int64_t key) { return key; }
FENC_HOST_DEVICE int64_t NumberOf(const TableView& table, TextRef key) {
  return table.packs_text ? PackText(key) : HashText(key, TextBlock::Of(key, 0), table.text_seed);
}

FENC_HOST_DEVICE const TextRecord& RecordAt(const TableView& table, int64_t place) {
  return static_cast<const TextRecord*>(table.texts)[place];
}

// These two leave the table's delta aside.
FENC_HOST_DEVICE bool FindInBase(const TableView& table, int64_t key, int64_t& value) {
  return FindCode(table, table.coder.Code(key), value);
}
FENC_HOST_DEVICE bool FindInBase(const TableView& table, TextRef key, int64_t& value) {
  int64_t found = 0;
  if (!FindInBase(table, NumberOf(table, key), found)) return false;
  if (!table.packs_text) return RecordAt(table, found).Read(key, TextBlock::Of(key, 0), value);
  value = found;
  return true;
}

// Corrects what the base gave for a key, if the delta has the key.
template <typename Key>
FENC_HOST_DEVICE void ApplyDelta(const TableDelta& delta, Key key, int64_t fallback, bool& known,
                                 int64_t& value) {
  int64_t change = 0;
  if (!FindInBase(delta.index, key, change)) return;
  known = change != delta.deleted;
  value = known ? change : fallback;
}

template <typename Key>
FENC_HOST_DEVICE bool Find(const TableView& table, Key key, int64_t& value) {
  const int64_t fallback = value;
  bool known = FindInBase(table, key, value);
  if (table.delta != nullptr &&
      table.changed.MayHave(TopOf(table.coder.Code(NumberOf(table, key)))))
    ApplyDelta(*table.delta, key, fallback, known, value);
  return known;
}

}  // namespace fenc

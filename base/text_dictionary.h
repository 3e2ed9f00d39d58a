// The distinct strings of a categorical column. Its rows all point into this one heap, so a table
// need look up each string only once, however many rows have it.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace fenc {

// Safe for any number of threads.
class TextDictionary {
 public:
  // What a table gave for one entry. Threads that fill it in at once all write the same.
  struct Answer {
    enum State : uint8_t { kNotAsked, kKnown, kUnknown };

    std::atomic<int64_t> value;
    std::atomic<State> state;
  };

  explicit TextDictionary(std::span<const std::string_view> strings);

  Text operator[](int64_t entry) const { return texts_[entry]; }

  // Nothing for a string that lies elsewhere.
  std::optional<uint32_t> EntryOf(Text text) const {
    if (reinterpret_cast<uintptr_t>(text) - reinterpret_cast<uintptr_t>(heap_.data()) >=
        heap_.size())
      return std::nullopt;
    uint32_t entry = 0;
    std::memcpy(&entry, text - sizeof(entry), sizeof(entry));
    return entry;
  }

  // One for each entry. `table` is any address that tells a table from the others.
  std::span<Answer> AnswersOf(const void* table) const;

 private:
  std::vector<char> heap_;  // Each entry's number, and then its Text.
  std::vector<Text> texts_;
  mutable std::mutex mutex_;
  mutable std::map<const void*, std::vector<Answer>> answers_;
};

}  // namespace fenc

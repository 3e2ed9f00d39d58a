// Turns the offsets of several requests, which lie one after another, into those of one, in place:
//
//   0 2 3   0 1 1 4    becomes    0 2 3 4 4 7
#pragma once

#include <cstdint>

#include "kernels/core/word.h"

namespace fenc {

class OffsetJoiner {
 public:
  OffsetJoiner(DataType type, bool has_last_offset, void* offsets)
      : type_(type), has_last_offset_(has_last_offset), offsets_(offsets) {}

  // Takes the next request's. False if they reach outside its own items, which the joined ones
  // would no longer show. The step finds any other fault.
  bool Add(int64_t rows, int64_t items) {
    const int64_t count = rows + (has_last_offset_ ? 1 : 0);
    for (int64_t i = 0; i < count; ++i) {
      const Word offset = LoadWord(type_, offsets_, read_++);
      if (offset < (i == rows ? items : 0) || offset > (i == 0 ? 0 : items)) return false;
      StoreWord(type_, offsets_, rows_ + i, items_ + offset);
    }
    rows_ += rows;
    items_ += items;
    return Narrow(type_, items_) == items_;
  }

 private:
  const DataType type_;
  const bool has_last_offset_;
  void* const offsets_;
  int64_t read_ = 0;
  int64_t rows_ = 0;  // Of the requests so far.
  int64_t items_ = 0;
};

}  // namespace fenc

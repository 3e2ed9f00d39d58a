// The steps that take a list for each row. The lists' items lie one after another in one tensor,
// and a second has the offsets at which the lists start:
//
//   items    [7, 3, 9]
//   offsets  [0, 2, 2, 3]     the lists are [7, 3], [] and [9]
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/core/general_steps.h"
#include "kernels/core/lookup_step.h"

namespace fenc {

// Stands in place of the position of an input that a step lacks.
inline constexpr int8_t kNoInput = -1;

// These steps fail at the position of a bad offset, or else at that of a bad item plus this.
inline constexpr int64_t kFirstItemFault = int64_t{1} << 62;

struct ItemRange {
  FENC_HOST_DEVICE int64_t size() const { return end - begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

// Where each row's items are.
struct Lists {
  // Bad offsets fail the step, and give an empty list.
  FENC_HOST_DEVICE ItemRange Of(int64_t row, const void* offsets, StepStatus* status) const {
    if (offsets_input == kNoInput) return {row * length, (row + 1) * length};
    const auto offset = [&](int64_t i) -> int64_t {
      return wide_offsets ? static_cast<const int64_t*>(offsets)[i]
                          : static_cast<const int32_t*>(offsets)[i];
    };
    const bool is_last = row == rows - 1;
    const ItemRange range{offset(row), is_last && !has_last_offset ? items : offset(row + 1)};
    if (range.begin < 0 || range.begin > (row == 0 ? 0 : items)) {
      status->Fail(row, range.begin);
    } else if (range.end < (is_last ? items : range.begin) || range.end > items) {
      status->Fail(row + 1, range.end);
    } else {
      return range;
    }
    return {};
  }

  FENC_HOST_DEVICE ItemRange Kept(ItemRange range) const {
    if (range.size() <= most_kept) return range;
    return keeps_last ? ItemRange{range.end - most_kept, range.end}
                      : ItemRange{range.begin, range.begin + most_kept};
  }

  int64_t rows = 0;
  int64_t items = 0;
  int64_t length = 0;  // Of every list, if there are no offsets.
  int64_t most_kept = INT64_MAX;
  bool keeps_last = false;
  bool wide_offsets = true;
  bool has_last_offset = true;  // PyTorch leaves out the one at which the last list ends.
  int8_t offsets_input = kNoInput;
};

// Input 0 is the items, unless the step needs only the offsets.
struct ListStep {
  enum class Kind : uint8_t {
    kCopy,    // The items as they are, once the offsets have been checked.
    kLength,  // Of each list, as INT64.
    kPad,     // Each list, filled up to `width`.
    kCount,   // How often each code below `width` is in each list. The output starts as zeros.
  };

  FENC_HOST_DEVICE void Compute(int64_t element, const StepBuffers& buffers) const {
    const void* offsets =
        lists.offsets_input == kNoInput ? nullptr : buffers.inputs[lists.offsets_input];
    const auto kept = [&](int64_t row) {
      return lists.Kept(lists.Of(row, offsets, buffers.status));
    };
    const auto item = [&](int64_t i) { return LoadWord(item_type, buffers.inputs[0], i); };
    switch (kind) {
      case Kind::kCopy:
        if (element < lists.rows) kept(element);
        if (element < lists.items) StoreWord(type, buffers.output, element, item(element));
        return;
      case Kind::kLength:
        return StoreWord(type, buffers.output, element, kept(element).size());
      case Kind::kPad: {
        const ItemRange range = kept(element / width);
        const int64_t place = element % width - (pads_before ? width - range.size() : 0);
        const bool is_item = place >= 0 && place < range.size();
        return StoreWord(type, buffers.output, element,
                         is_item ? item(range.begin + place) : padding);
      }
      case Kind::kCount:
        return Count(element, kept(element), buffers);
    }
  }

  // A negative code, which is how tables spell an unknown key, counts for nothing.
  FENC_HOST_DEVICE void Count(int64_t row, ItemRange range, const StepBuffers& buffers) const {
    for (int64_t i = range.begin; i < range.end; ++i) {
      const Word code = LoadWord(item_type, buffers.inputs[0], i);
      if (code >= width) buffers.status->Fail(kFirstItemFault + i, code);
      if (code < 0 || code >= width) continue;
      const auto add = [&](auto zero) {
        using T = decltype(zero);
        static_cast<T*>(buffers.output)[row * width + code] +=
            weights_input == kNoInput ? 1 : static_cast<const T*>(buffers.inputs[weights_input])[i];
      };
      type == DataType::kFp32 ? add(0.0F) : type == DataType::kFp64 ? add(0.0) : add(uint64_t{});
    }
  }

  int64_t elements = 0;  // Calls of Compute. For kCount, that is one for each row.
  Kind kind = Kind::kCopy;
  Lists lists;
  DataType item_type = DataType::kInt64;
  DataType type = DataType::kInt64;  // Of the output, and of any weights.
  int64_t width = 1;
  Word padding = 0;
  bool pads_before = false;
  int8_t weights_input = kNoInput;
};

// Picks a vector of FP32 or FP16 from input 0 for each item, and may pool each list's vectors into
// one, as an embedding bag does. Sums are FP32 and in order, so both devices give the same bits.
struct BagStep {
  enum class Pooling : uint8_t { kNone, kSum, kMean, kMax };
  // The CPU keeps a list's sums on its stack.
  static constexpr int64_t kMaxPooledWidth = 8192;

  FENC_HOST_DEVICE int64_t vector_bytes() const {
    return width * (type == DataType::kFp16 ? 2 : 4);
  }

  Pooling pooling = Pooling::kNone;
  Lists lists;  // Without pooling, only the number of items matters.
  DataType type = DataType::kFp32;
  int64_t vectors = 0;
  int64_t width = 0;
  // Without this input, item i has vector i. Its type is lookup.key_type.
  int8_t ids_input = kNoInput;
  bool looks_up = false;  // The ids are a table's keys, and its values are the vectors' positions.
  LookupStep lookup;
  // The vector of any negative position. Without this input, those count from the end.
  int8_t unknown_input = kNoInput;
  int8_t weights_input = kNoInput;  // FP32, one for each item.
};

// The addresses that a BagStep works with.
struct BagBuffers {
  // Null, with the step failed, if there is no such vector.
  FENC_HOST_DEVICE const std::byte* VectorAt(const BagStep& step, int64_t item,
                                             Word position) const {
    if (position < 0 && unknown != nullptr) return unknown;
    const int64_t place = position < 0 ? position + step.vectors : position;
    if (place >= 0 && place < step.vectors) return vectors + place * step.vector_bytes();
    if (place >= 0 && added != nullptr) return added + (place - step.vectors) * step.vector_bytes();
    status->Fail(kFirstItemFault + item, position);
    return nullptr;
  }

  const std::byte* vectors = nullptr;
  const std::byte* added = nullptr;  // By the table's delta. They are numbered on from the others.
  const std::byte* unknown = nullptr;
  const void* ids = nullptr;
  const void* offsets = nullptr;
  const float* weights = nullptr;
  void* output = nullptr;
  StepStatus* status = nullptr;
  StepStatus* table_status = nullptr;
};

}  // namespace fenc

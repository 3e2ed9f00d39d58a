// Makes a model's input tensors from any range of a frame's rows.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "base/host_buffer.h"
#include "base/tensor.h"
#include "base/text_dictionary.h"
#include "frames/column.h"
#include "frames/numbers.h"
#include "frames/schema.h"

namespace fenc::frames {

// The tensors of some rows. They may point into the frame that made them.
struct InputBlock {
  std::vector<TensorView> tensors;
  std::vector<const TextDictionary*> dictionaries;  // Those that its text points into.

  std::vector<Shape> shapes;
  std::vector<HostBuffer> buffers;
};

class InputFrame {
 public:
  // `columns` are those of `layout`, in its order. Both must outlive the frame.
  static absl::StatusOr<InputFrame> Create(const InputLayout& layout,
                                           std::span<const Column> columns, const ReadRules& rules);

  int64_t rows() const { return columns_[0].height(); }
  // Those of the lists that each input of offsets is for, by its name.
  const ListOffsets& list_offsets() const { return list_offsets_; }

  // Optional, and for one thread a column. It lets the engine look each of that column's categories
  // up once.
  void ReadDictionaries(size_t column);

  // Safe for any number of threads. With `offsets`, a column of text is given in Arrow's layout.
  absl::StatusOr<InputBlock> Read(int64_t first, int64_t count, bool offsets) const;

 private:
  InputFrame(const InputLayout& layout, std::span<const Column> columns, const ReadRules& rules)
      : layout_(layout), columns_(columns), rules_(rules), dictionaries_(columns.size()) {}

  absl::Status FindLists();
  absl::Status ReadOffsets(const InputLayout::Input& input, int64_t first, int64_t count,
                           InputBlock& block) const;
  absl::Status ReadInput(const InputLayout::Input& input, size_t column, int64_t first,
                         int64_t count, bool offsets, InputBlock& block) const;
  // Gives kNull only where the column has a stand-in.
  absl::Status LocateTexts(size_t column, const Run& run, int64_t* positions) const;
  // Gives the strings' bytes in all.
  absl::StatusOr<int64_t> ViewTexts(size_t column, const Run& run, const int64_t* positions,
                                    std::string_view* strings) const;
  absl::StatusOr<OffsetText> PackTexts(size_t column, int64_t first, int64_t count) const;
  absl::Status ReadTexts(size_t column, int64_t first, int64_t count, Text* target, int64_t stride,
                         InputBlock& block) const;

  const InputLayout& layout_;
  std::span<const Column> columns_;
  ReadRules rules_;
  ListOffsets list_offsets_;
  HostBuffer empty_lists_;  // The offsets of a column that has nothing but nulls.
  // For each column, by chunk. Where a null has a stand-in, that is the last entry.
  std::vector<std::map<const ArrowArray*, std::shared_ptr<const TextDictionary>>> dictionaries_;
};

}  // namespace fenc::frames

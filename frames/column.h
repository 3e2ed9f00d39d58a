// One column of a frame, as Arrow's C data interface hands it over: in chunks, perhaps sliced,
// perhaps with a dictionary. https://arrow.apache.org/docs/format/CDataInterface.html
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <arrow/c/abi.h>

#include "base/data_type.h"
#include "base/host_buffer.h"

namespace fenc::frames {

// Cells are read in runs of up to this many, so that each step's results stay in the cache.
inline constexpr int kRunCells = 1024;
// In place of a position among a chunk's values.
inline constexpr int64_t kNull = -1;

// How the values lie in a chunk's buffers. With a dictionary, this is about the dictionary.
enum class Storage : uint8_t { kNulls, kBits, kNumbers, kText, kLargeText, kTextViews, kFixedText };

// Some neighbouring rows of one chunk.
struct Run {
  const ArrowArray& values() const {
    return chunk.dictionary != nullptr ? *chunk.dictionary : chunk;
  }

  const ArrowArray& chunk;
  int64_t start = 0;  // In the chunk.
  int size = 0;
  int64_t row = 0;  // Of the first, in the column.
};

// Text in Arrow's layout, as TensorView has it.
struct OffsetText {
  const uint32_t* offsets = nullptr;
  std::string_view bytes;
  HostBuffer owned;  // Whatever of those is not the column's own.
};

// Immutable, so any number of threads may read it. Copies share the data.
//
// A column of lists is the column of all their items, and has the offsets of the lists besides.
// Below, its "rows" are those items, and only height() is the frame's.
class Column {
 public:
  // Both take the structs over, and release them even if they fail.
  static absl::StatusOr<Column> FromArray(std::string name, ArrowSchema& schema, ArrowArray& array);
  static absl::StatusOr<Column> FromStream(std::string name, ArrowArrayStream& stream);

  const std::string& name() const { return name_; }
  int64_t rows() const { return starts_.back(); }
  int64_t height() const { return is_list() ? std::ssize(list_offsets_) - 1 : rows(); }
  bool is_list() const { return !list_offsets_.empty(); }
  // From 0 to rows(). A null list is an empty one.
  std::span<const int64_t> list_offsets() const { return list_offsets_; }
  // The frame's row that has one of these rows.
  int64_t FrameRowOf(int64_t row) const;
  Storage storage() const { return storage_; }
  DataType datatype() const { return datatype_; }  // BYTES for every kind of text.
  std::span<const std::shared_ptr<const ArrowArray>> chunks() const { return chunks_; }

  // The elements of these rows where they lie, if they are plain numbers in one chunk with no null.
  const void* Contiguous(int64_t first, int64_t count) const;

  // These rows without a copy of their bytes. It has no offsets unless they are text with offsets,
  // in one chunk with no null.
  absl::StatusOr<OffsetText> AsOffsets(int64_t first, int64_t count) const;

  absl::Status ForEachRun(int64_t first, int64_t count,
                          absl::FunctionRef<absl::Status(const Run&)> visit) const;

  // Gives each row's position in run.values(), before that array's offset, or kNull. It fails on
  // an index that is outside its dictionary.
  absl::Status Locate(const Run& run, int64_t* positions) const;

  // The strings at such positions. A null's has no data().
  void ReadTexts(const ArrowArray& values, std::span<const int64_t> positions,
                 std::string_view* texts) const;

 private:
  explicit Column(std::string name) : name_(std::move(name)) {}

  absl::Status SetType(const ArrowSchema& schema);
  void AddChunk(const std::shared_ptr<const ArrowArray>& chunk);
  void AddLists(const std::shared_ptr<const ArrowArray>& lists);
  void AddItems(std::shared_ptr<const ArrowArray> items);
  size_t ChunkOf(int64_t row) const;
  // Their chunk and where they start in its buffers, if that has them all, with no null or
  // dictionary.
  std::pair<const ArrowArray*, int64_t> PlainRows(int64_t first, int64_t count) const;

  std::string name_;
  Storage storage_ = Storage::kNulls;
  DataType datatype_ = DataType::kBytes;
  DataType index_type_ = DataType::kInt32;  // With a dictionary.
  int64_t fixed_bytes_ = 0;
  std::optional<int64_t> fixed_list_length_;
  bool has_large_lists_ = false;
  std::vector<int64_t> list_offsets_;
  std::vector<std::shared_ptr<const ArrowArray>> chunks_;  // None is empty.
  std::vector<int64_t> starts_ = {0};  // Each chunk's first row, and then the number of rows.
};

inline bool BitAt(const void* bits, int64_t position) {
  return (static_cast<const uint8_t*>(bits)[position / 8] >> (position % 8) & 1) != 0;
}

// Arrow's format string for a type other than BYTES, or null if it has none.
const char* ArrowFormatOf(DataType type);

// Calls visit(T{}) with the C++ type of a number. BOOL, BF16 and BYTES have none, and get uint8_t.
template <typename ForFp16 = _Float16, typename Visit>
auto WithNumberType(DataType type, Visit&& visit) {
  // clang-format off
  switch (type) {
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kInt64: return visit(int64_t{});
    case DataType::kUint16: return visit(uint16_t{});
    case DataType::kUint32: return visit(uint32_t{});
    case DataType::kUint64: return visit(uint64_t{});
    case DataType::kFp16: return visit(ForFp16{});
    case DataType::kFp32: return visit(float{});
    case DataType::kFp64: return visit(double{});
    case DataType::kUint8: case DataType::kBool: case DataType::kBf16: case DataType::kBytes: break;
  }
  // clang-format on
  return visit(uint8_t{});
}

}  // namespace fenc::frames

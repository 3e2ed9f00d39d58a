#include "frames/column.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/runtime/host_pool.h"

namespace fenc::frames {
namespace {

constexpr std::pair<const char*, DataType> kFormats[] = {
    {"b", DataType::kBool},   {"c", DataType::kInt8},   {"s", DataType::kInt16},
    {"i", DataType::kInt32},  {"l", DataType::kInt64},  {"C", DataType::kUint8},
    {"S", DataType::kUint16}, {"I", DataType::kUint32}, {"L", DataType::kUint64},
    {"e", DataType::kFp16},   {"f", DataType::kFp32},   {"g", DataType::kFp64}};

std::optional<DataType> NumberOf(std::string_view format) {
  for (const auto& [spelling, type] : kFormats) {
    if (format == spelling) return type;
  }
  return std::nullopt;
}

const char* DescribeOther(std::string_view format) {
  if (format.starts_with('t')) return "dates or times; convert them to numbers as training did";
  if (format.starts_with("d:")) return "decimals; cast them to floats or integers";
  if (format == "+r") return "runs; decode them";
  if (format.starts_with('+'))
    return "nested values other than one list a row; give each part a column of its own";
  return "a type that no model takes; cast it";
}

// Metadata is a count, and then each key and value behind its length.
std::string_view ExtensionOf(const ArrowSchema& schema) {
  const char* next = schema.metadata;
  const auto number = [&] {
    int32_t value = 0;
    std::memcpy(&value, std::exchange(next, next + sizeof(value)), sizeof(value));
    return value;
  };
  const auto text = [&] {
    const int32_t size = number();
    return std::string_view(std::exchange(next, next + size), size);
  };
  for (int32_t left = next != nullptr ? number() : 0; left > 0; --left) {
    const std::string_view key = text();
    const std::string_view value = text();
    if (key == "ARROW:extension:name") return value;
  }
  return {};
}

template <typename T>
void Release(T& arrow) {
  if (arrow.release != nullptr) arrow.release(&arrow);
}

// A count of -1 means that nobody has counted.
bool MayHaveNulls(const ArrowArray& array) {
  return array.null_count != 0 && array.n_buffers > 0 && array.buffers[0] != nullptr;
}

void MarkNulls(const ArrowArray& array, std::span<int64_t> positions) {
  if (!MayHaveNulls(array)) return;
  for (int64_t& position : positions) {
    if (position != kNull && !BitAt(array.buffers[0], array.offset + position)) position = kNull;
  }
}

// A string that is not null has data(), even if it is empty and its array has no buffer.
const char* BytesIn(const void* buffer) {
  return buffer != nullptr ? static_cast<const char*>(buffer) : "";
}

template <typename Offset>
std::string_view TextByOffsets(const ArrowArray& array, int64_t at) {
  const auto* offsets = static_cast<const Offset*>(array.buffers[1]) + at;
  return {BytesIn(array.buffers[2]) + offsets[0], static_cast<size_t>(offsets[1] - offsets[0])};
}

absl::StatusOr<OffsetText> WithNarrowOffsets(const ArrowArray& array, int64_t at, int64_t count) {
  const auto* offsets = static_cast<const int64_t*>(array.buffers[1]) + at;
  const int64_t base = offsets[0];
  const int64_t bytes = offsets[count] - base;
  if (bytes > INT32_MAX) return OffsetText();
  FENC_ASSIGN_OR_RETURN(const HostBuffer narrow, BorrowHostMemory((count + 1) * sizeof(uint32_t)));
  std::transform(offsets, offsets + count + 1, narrow.data<uint32_t>(),
                 [base](int64_t offset) { return static_cast<uint32_t>(offset - base); });
  return OffsetText{narrow.data<uint32_t>(),
                    {BytesIn(array.buffers[2]) + base, static_cast<size_t>(bytes)},
                    narrow};
}

std::shared_ptr<const ArrowArray> Own(ArrowArray& array) {
  const std::shared_ptr<ArrowArray> owner(new ArrowArray(array), [](ArrowArray* owned) {
    Release(*owned);
    delete owned;
  });
  array.release = nullptr;
  return owner;
}

// The items [begin, end) of an array of lists.
std::shared_ptr<const ArrowArray> ItemsOf(const std::shared_ptr<const ArrowArray>& lists,
                                          int64_t begin, int64_t end) {
  const auto slice = std::make_shared<std::pair<ArrowArray, std::shared_ptr<const ArrowArray>>>(
      *lists->children[0], lists);
  slice->first.offset += begin;
  slice->first.length = end - begin;
  return {slice, &slice->first};
}

std::string_view TextByView(const ArrowArray& array, int64_t at) {
  // A string of up to 12 bytes follows its size. A longer one is in one of the later buffers.
  struct View {
    int32_t size;
    int32_t prefix;
    int32_t buffer;
    int32_t offset;
  };
  constexpr int kMaxInline = 12;
  const View& view = static_cast<const View*>(array.buffers[1])[at];
  const char* bytes = view.size <= kMaxInline
                          ? reinterpret_cast<const char*>(&view) + sizeof(view.size)
                          : BytesIn(array.buffers[2 + view.buffer]) + view.offset;
  return {bytes, static_cast<size_t>(view.size)};
}

}  // namespace

const char* ArrowFormatOf(DataType type) {
  const auto* found = std::ranges::find(kFormats, type, &std::pair<const char*, DataType>::second);
  return found != std::end(kFormats) ? found->first : nullptr;
}

absl::StatusOr<Column> Column::FromArray(std::string name, ArrowSchema& schema, ArrowArray& array) {
  const absl::Cleanup release = [&] { Release(schema); };
  Column column(std::move(name));
  const std::shared_ptr<const ArrowArray> chunk = Own(array);
  FENC_RETURN_IF_ERROR(column.SetType(schema));
  column.AddChunk(chunk);
  return column;
}

absl::StatusOr<Column> Column::FromStream(std::string name, ArrowArrayStream& stream) {
  ArrowSchema schema{};
  const absl::Cleanup release = [&] {
    Release(schema);
    Release(stream);
  };
  Column column(std::move(name));
  const auto failure = [&] {
    const char* message = stream.get_last_error(&stream);
    return Invalid("column ", Quote(column.name_),
                   " cannot be read: ", message != nullptr ? message : "");
  };
  if (stream.get_schema(&stream, &schema) != 0) return failure();
  FENC_RETURN_IF_ERROR(column.SetType(schema));
  for (ArrowArray array{}; stream.get_next(&stream, &array) == 0; column.AddChunk(Own(array))) {
    if (array.release == nullptr) return column;
  }
  return failure();
}

absl::Status Column::SetType(const ArrowSchema& schema) {
  const std::string_view outer = schema.format;
  if (!is_list() && (outer == "+l" || outer == "+L" || outer.starts_with("+w:"))) {
    list_offsets_ = {0};
    has_large_lists_ = outer == "+L";
    if (int64_t length = 0; outer.size() > 3 && absl::SimpleAtoi(outer.substr(3), &length))
      fixed_list_length_ = length;
    return SetType(*schema.children[0]);
  }
  if (schema.dictionary != nullptr) index_type_ = NumberOf(schema.format).value_or(index_type_);
  const ArrowSchema& values = schema.dictionary != nullptr ? *schema.dictionary : schema;
  std::string_view format = values.dictionary == nullptr ? values.format : "+";
  if (ExtensionOf(values) == "pandas.period") format = "t";  // It is stored as an integer.
  if (const std::optional<DataType> number = NumberOf(format)) {
    datatype_ = *number;
    storage_ = number == DataType::kBool ? Storage::kBits : Storage::kNumbers;
  } else if (format == "u" || format == "z") {
    storage_ = Storage::kText;
  } else if (format == "U" || format == "Z") {
    storage_ = Storage::kLargeText;
  } else if (format == "vu" || format == "vz") {
    storage_ = Storage::kTextViews;
  } else if (format.starts_with("w:") && absl::SimpleAtoi(format.substr(2), &fixed_bytes_)) {
    storage_ = Storage::kFixedText;
  } else if (format != "n") {
    return Invalid("column ", Quote(name_), " holds ", DescribeOther(format));
  }
  return absl::OkStatus();
}

void Column::AddChunk(const std::shared_ptr<const ArrowArray>& chunk) {
  is_list() ? AddLists(chunk) : AddItems(chunk);
}

void Column::AddItems(std::shared_ptr<const ArrowArray> items) {
  if (items->length == 0) return;
  starts_.push_back(rows() + items->length);
  chunks_.push_back(std::move(items));
}

// A null list may cover items, which mean nothing and are left out.
void Column::AddLists(const std::shared_ptr<const ArrowArray>& lists) {
  if (lists->length == 0) return;
  const auto start_of = [&](int64_t row) -> int64_t {
    const int64_t at = lists->offset + row;
    if (fixed_list_length_) return at * *fixed_list_length_;
    return has_large_lists_ ? static_cast<const int64_t*>(lists->buffers[1])[at]
                            : static_cast<const int32_t*>(lists->buffers[1])[at];
  };
  const bool may_have_nulls = MayHaveNulls(*lists);
  int64_t first_item = start_of(0);
  for (int64_t row = 0; row < lists->length; ++row) {
    const int64_t length = start_of(row + 1) - start_of(row);
    const bool skips =
        length > 0 && may_have_nulls && !BitAt(lists->buffers[0], lists->offset + row);
    list_offsets_.push_back(list_offsets_.back() + (skips ? 0 : length));
    if (skips)
      AddItems(ItemsOf(lists, std::exchange(first_item, start_of(row + 1)), start_of(row)));
  }
  AddItems(ItemsOf(lists, first_item, start_of(lists->length)));
}

int64_t Column::FrameRowOf(int64_t row) const {
  return is_list() ? std::ranges::upper_bound(list_offsets_, row) - list_offsets_.begin() - 1 : row;
}

size_t Column::ChunkOf(int64_t row) const {
  return std::ranges::upper_bound(starts_, row) - starts_.begin() - 1;
}

std::pair<const ArrowArray*, int64_t> Column::PlainRows(int64_t first, int64_t count) const {
  if (count == 0) return {};
  const size_t at = ChunkOf(first);
  const ArrowArray& chunk = *chunks_[at];
  if (chunk.dictionary != nullptr || MayHaveNulls(chunk) || first + count > starts_[at + 1])
    return {};
  return {&chunk, chunk.offset + first - starts_[at]};
}

const void* Column::Contiguous(int64_t first, int64_t count) const {
  const auto [chunk, start] = PlainRows(first, count);
  if (storage_ != Storage::kNumbers || chunk == nullptr) return nullptr;
  const int size = SizeOf(datatype_);
  const char* elements = BytesIn(chunk->buffers[1]) + start * size;
  return reinterpret_cast<uintptr_t>(elements) % size == 0 ? elements : nullptr;
}

absl::StatusOr<OffsetText> Column::AsOffsets(int64_t first, int64_t count) const {
  const auto [chunk, start] = PlainRows(first, count);
  if (chunk != nullptr && storage_ == Storage::kLargeText)
    return WithNarrowOffsets(*chunk, start, count);
  if (chunk == nullptr || storage_ != Storage::kText) return OffsetText();
  const uint32_t* offsets = static_cast<const uint32_t*>(chunk->buffers[1]) + start;
  return OffsetText{offsets, {BytesIn(chunk->buffers[2]), offsets[count]}};
}

absl::Status Column::ForEachRun(int64_t first, int64_t count,
                                absl::FunctionRef<absl::Status(const Run&)> visit) const {
  const int64_t end = first + count;
  for (size_t at = ChunkOf(first); first < end;) {
    const auto size =
        static_cast<int>(std::min({int64_t{kRunCells}, end - first, starts_[at + 1] - first}));
    FENC_RETURN_IF_ERROR(visit({*chunks_[at], first - starts_[at], size, first}));
    first += size;
    if (first == starts_[at + 1]) ++at;
  }
  return absl::OkStatus();
}

absl::Status Column::Locate(const Run& run, int64_t* positions) const {
  const std::span<int64_t> all(positions, run.size);
  if (storage_ == Storage::kNulls) {
    std::ranges::fill(all, kNull);
    return absl::OkStatus();
  }
  std::iota(all.begin(), all.end(), run.start);
  MarkNulls(run.chunk, all);
  const ArrowArray* dictionary = run.chunk.dictionary;
  if (dictionary == nullptr) return absl::OkStatus();
  bool in_range = true;
  WithNumberType(index_type_, [&]<typename Index>(Index) {
    const Index* indices = static_cast<const Index*>(run.chunk.buffers[1]) + run.chunk.offset;
    for (int64_t& position : all) {
      if (position == kNull) continue;
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): a number.
      position = static_cast<int64_t>(indices[position]);
      in_range &= position >= 0 && position < dictionary->length;
    }
  });
  if (!in_range)
    return Invalid("column ", Quote(name_), " has an index that is outside its dictionary");
  MarkNulls(*dictionary, all);
  return absl::OkStatus();
}

void Column::ReadTexts(const ArrowArray& values, std::span<const int64_t> positions,
                       std::string_view* texts) const {
  const auto read = [&](auto text_at) {
    for (const int64_t position : positions)
      *texts++ = position == kNull ? std::string_view() : text_at(values, values.offset + position);
  };
  if (storage_ == Storage::kText) {
    return read(
        [](const ArrowArray& array, int64_t at) { return TextByOffsets<int32_t>(array, at); });
  }
  if (storage_ == Storage::kLargeText) {
    return read(
        [](const ArrowArray& array, int64_t at) { return TextByOffsets<int64_t>(array, at); });
  }
  if (storage_ == Storage::kTextViews)
    return read([](const ArrowArray& array, int64_t at) { return TextByView(array, at); });
  read([this](const ArrowArray& array, int64_t at) {
    return std::string_view(BytesIn(array.buffers[1]) + at * fixed_bytes_, fixed_bytes_);
  });
}

}  // namespace fenc::frames

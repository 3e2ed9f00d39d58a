#include "frames/input_frame.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "engine/runtime/host_pool.h"
#include "kernels/core/word.h"

namespace fenc::frames {
namespace {

const std::string* TextStandIn(const InputColumn& input) {
  return input.null ? std::get_if<std::string>(&*input.null) : nullptr;
}

bool HoldsText(const Column& column) {
  return column.datatype() == DataType::kBytes && column.storage() != Storage::kNulls;
}

// Chunks that were cut from one array export its dictionary several times over.
auto IdentityOf(const ArrowArray& dictionary) {
  return std::tuple(std::vector(dictionary.buffers, dictionary.buffers + dictionary.n_buffers),
                    dictionary.offset, dictionary.length);
}

}  // namespace

absl::StatusOr<InputFrame> InputFrame::Create(const InputLayout& layout,
                                              std::span<const Column> columns,
                                              const ReadRules& rules) {
  if (columns.size() != layout.columns.size())
    return Invalid("the model takes ", layout.columns.size(), " columns, not ", columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    const Column& column = columns[i];
    if (column.height() != columns[0].height()) {
      return Invalid("column ", Quote(column.name()), " has ", column.height(), " rows, but ",
                     Quote(columns[0].name()), " has ", columns[0].height());
    }
    if (column.is_list() && !layout.columns[i].is_list) {
      return Invalid("column ", Quote(column.name()),
                     " holds nested values, but the model takes one value a row; give each part a "
                     "column of its own");
    }
    const DataType wanted = layout.columns[i].datatype;
    if ((HoldsText(column) && wanted != DataType::kBytes) || wanted == DataType::kBf16) {
      return Invalid("column ", Quote(column.name()), " holds ",
                     HoldsText(column) ? "text" : "numbers", ", but the model takes ",
                     NameOf(wanted), "; cast it as training did");
    }
  }
  InputFrame frame(layout, columns, rules);
  FENC_RETURN_IF_ERROR(frame.FindLists());
  return frame;
}

absl::Status InputFrame::FindLists() {
  std::map<std::string, const Column*> firsts;
  size_t position = 0;
  for (const InputLayout::Input& input : layout_.inputs) {
    position += input.width;
    if (input.offsets.empty()) continue;
    const Column& column = columns_[position - 1];
    if (!column.is_list() && column.storage() != Storage::kNulls && column.rows() > 0) {
      return Invalid("column ", Quote(column.name()),
                     " has one value a row, but the model takes a list");
    }
    if (!column.is_list() && empty_lists_.size() == 0)
      empty_lists_ = HostBuffer::Of(std::vector<int64_t>(rows() + 1));
    const std::span<const int64_t> offsets =
        column.is_list() ? column.list_offsets()
                         : std::span(empty_lists_.data<const int64_t>(), rows() + 1);
    const std::span<const int64_t> others =
        list_offsets_.try_emplace(input.offsets, offsets).first->second;
    const Column& first = *firsts.try_emplace(input.offsets, &column).first->second;
    if (const auto differs = std::ranges::mismatch(offsets, others).in1; differs != offsets.end()) {
      return Invalid("column ", Quote(column.name()), ", row ",
                     rules_.first_row + (differs - offsets.begin()) - 1,
                     ": its list is not as long as that of ", Quote(first.name()));
    }
  }
  return absl::OkStatus();
}

void InputFrame::ReadDictionaries(size_t column) {
  const Column& source = columns_[column];
  if (!HoldsText(source) || source.rows() == 0 || source.chunks()[0]->dictionary == nullptr) return;
  std::map<decltype(IdentityOf({})), std::vector<const ArrowArray*>> sharers;
  for (const auto& chunk : source.chunks())
    sharers[IdentityOf(*chunk->dictionary)].push_back(chunk.get());
  for (const auto& [identity, chunks] : sharers) {
    const ArrowArray& values = *chunks[0]->dictionary;
    int64_t rows = 0;
    for (const ArrowArray* chunk : chunks) rows += chunk->length;
    // A few rows of a large dictionary cost less as plain strings. The bytes of a null entry may be
    // anything.
    if (values.length > std::min<int64_t>(rows / 2, INT32_MAX) || values.null_count != 0) continue;
    std::vector<int64_t> positions(values.length);
    std::iota(positions.begin(), positions.end(), 0);
    std::vector<std::string_view> strings(values.length);
    source.ReadTexts(values, positions, strings.data());
    if (const std::string* stand_in = TextStandIn(layout_.columns[column]))
      strings.emplace_back(*stand_in);
    const auto dictionary = std::make_shared<const TextDictionary>(strings);
    for (const ArrowArray* chunk : chunks) dictionaries_[column][chunk] = dictionary;
  }
}

absl::StatusOr<InputBlock> InputFrame::Read(int64_t first, int64_t count, bool offsets) const {
  InputBlock block;
  block.shapes.reserve(layout_.inputs.size());  // The tensors point into them.
  size_t column = 0;
  for (const InputLayout::Input& input : layout_.inputs) {
    if (input.has_last_offset) {
      FENC_RETURN_IF_ERROR(ReadOffsets(input, first, count, block));
      continue;
    }
    const auto [begin, end] = RangeOf(list_offsets_, input.offsets, first, count);
    FENC_RETURN_IF_ERROR(ReadInput(input, column, begin, end - begin, offsets, block));
    column += input.width;
  }
  return block;
}

absl::Status InputFrame::ReadOffsets(const InputLayout::Input& input, int64_t first, int64_t count,
                                     InputBlock& block) const {
  const std::span<const int64_t> all = list_offsets_.at(input.name).subspan(first, count + 1);
  const DataType type = input.type.dtype;
  if (const int64_t items = all.back() - all.front(); Narrow(type, items) != items) {
    return absl::ResourceExhaustedError(
        absl::StrCat("input ", Quote(input.name), " cannot count ", items, " items"));
  }
  const int64_t size = count + (*input.has_last_offset ? 1 : 0);
  FENC_ASSIGN_OR_RETURN(const HostBuffer buffer, BorrowHostMemory(size * SizeOf(type)));
  for (int64_t i = 0; i < size; ++i) StoreWord(type, buffer.data(), i, all[i] - all.front());
  block.tensors.push_back({input.name, type, block.shapes.emplace_back(Shape{size}),
                           block.buffers.emplace_back(buffer).data(), buffer.size()});
  return absl::OkStatus();
}

absl::Status InputFrame::ReadInput(const InputLayout::Input& input, size_t column, int64_t first,
                                   int64_t count, bool offsets, InputBlock& block) const {
  const DataType type = input.type.dtype;
  const int64_t width = input.width;
  Shape& shape = block.shapes.emplace_back(input.type.shape);
  shape[0] = count;
  FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize({type, shape}));
  const bool is_text = type == DataType::kBytes;
  TensorView& tensor = block.tensors.emplace_back(TensorView{
      .name = input.name, .datatype = type, .shape = shape, .bytes = bytes, .indexed = is_text});
  if (width == 1 && columns_[column].datatype() == type)
    tensor.data = columns_[column].Contiguous(first, count);
  if (tensor.data != nullptr) return absl::OkStatus();
  if (width == 1 && is_text && offsets) {
    FENC_ASSIGN_OR_RETURN(OffsetText text, columns_[column].AsOffsets(first, count));
    if (text.offsets == nullptr) {
      FENC_ASSIGN_OR_RETURN(text, PackTexts(column, first, count));
    }
    const std::span raw(text.bytes);
    tensor = {input.name, type, shape, raw.data(), std::ssize(raw)};
    tensor.offsets = text.offsets;
    block.buffers.push_back(text.owned);
    return absl::OkStatus();
  }
  FENC_ASSIGN_OR_RETURN(const HostBuffer buffer, BorrowHostMemory(bytes));
  tensor.data = block.buffers.emplace_back(buffer).data();
  for (int64_t i = 0; i < width; ++i, ++column) {
    FENC_RETURN_IF_ERROR(
        is_text ? ReadTexts(column, first, count, buffer.data<Text>() + i, width, block)
                : ReadNumbers(columns_[column], layout_.columns[column], rules_, first, count,
                              buffer.data() + i * SizeOf(type), width));
  }
  return absl::OkStatus();
}

absl::Status InputFrame::LocateTexts(size_t column, const Run& run, int64_t* positions) const {
  const Column& source = columns_[column];
  FENC_RETURN_IF_ERROR(source.Locate(run, positions));
  const std::span<const int64_t> located(positions, run.size);
  if (!HoldsText(source)) {
    // pandas reads a column that has nothing in it as floats.
    MarkNans(source, run, positions);
    const auto number = std::ranges::find_if(located, [](int64_t at) { return at != kNull; });
    if (number != located.end()) {
      return CellError(source, rules_, run.row + (number - located.begin()),
                       "it is a number, but the model takes text; spell it as training did");
    }
  }
  if (TextStandIn(layout_.columns[column]) != nullptr) return absl::OkStatus();
  const auto null = std::ranges::find(located, kNull);
  return null == located.end() ? absl::OkStatus()
                               : NullError(source, rules_, run.row + (null - located.begin()));
}

absl::StatusOr<int64_t> InputFrame::ViewTexts(size_t column, const Run& run,
                                              const int64_t* positions,
                                              std::string_view* strings) const {
  const std::string* stand_in = TextStandIn(layout_.columns[column]);
  columns_[column].ReadTexts(run.values(), {positions, positions + run.size}, strings);
  int64_t bytes = 0;
  size_t longest = 0;
  for (int i = 0; i < run.size; ++i) {
    if (positions[i] == kNull) strings[i] = *stand_in;
    bytes += std::ssize(strings[i]);
    longest = std::max(longest, strings[i].size());
  }
  if (longest <= UINT32_MAX) return bytes;
  return Invalid("column ", Quote(columns_[column].name()), " has a text of over 4 GiB");
}

// The offsets come first in one buffer, which starts with room for strings of a usual size.
absl::StatusOr<OffsetText> InputFrame::PackTexts(size_t column, int64_t first,
                                                 int64_t count) const {
  constexpr int64_t kUsualBytes = 16;
  const int64_t start = (count + 1) * int64_t{sizeof(uint32_t)};
  FENC_ASSIGN_OR_RETURN(HostBuffer buffer, BorrowHostMemory(start + count * kUsualBytes));
  int64_t used = buffer.data<uint32_t>()[0] = 0;
  const auto pack = [&](const Run& run) {
    int64_t positions[kRunCells];
    std::string_view strings[kRunCells];
    FENC_RETURN_IF_ERROR(LocateTexts(column, run, positions));
    FENC_ASSIGN_OR_RETURN(const int64_t more, ViewTexts(column, run, positions, strings));
    if (used + more > UINT32_MAX)
      return absl::ResourceExhaustedError("a block of rows has over 4 GiB of text");
    if (start + used + more > buffer.size()) {
      FENC_ASSIGN_OR_RETURN(const HostBuffer larger, BorrowHostMemory(start + 2 * (used + more)));
      std::copy_n(buffer.data(), start + used, larger.data());
      buffer = larger;
    }
    uint32_t* ends = buffer.data<uint32_t>() + 1 + (run.row - first);
    char* const bytes = buffer.data<char>() + start;
    for (int i = 0; i < run.size; ++i)
      ends[i] = used += static_cast<int64_t>(strings[i].copy(bytes + used, strings[i].size()));
    return absl::OkStatus();
  };
  FENC_RETURN_IF_ERROR(columns_[column].ForEachRun(first, count, pack));
  return OffsetText{
      buffer.data<uint32_t>(), {buffer.data<char>() + start, static_cast<size_t>(used)}, buffer};
}

absl::Status InputFrame::ReadTexts(size_t column, int64_t first, int64_t count, Text* target,
                                   int64_t stride, InputBlock& block) const {
  return columns_[column].ForEachRun(first, count, [&](const Run& run) {
    int64_t positions[kRunCells];
    FENC_RETURN_IF_ERROR(LocateTexts(column, run, positions));
    Text* const texts = target + (run.row - first) * stride;
    if (const auto found = dictionaries_[column].find(&run.chunk);
        found != dictionaries_[column].end()) {
      const TextDictionary& dictionary = *found->second;
      for (int i = 0; i < run.size; ++i)
        texts[i * stride] = dictionary[positions[i] == kNull ? run.values().length : positions[i]];
      if (block.dictionaries.empty() || block.dictionaries.back() != &dictionary)
        block.dictionaries.push_back(&dictionary);
      return absl::OkStatus();
    }
    std::string_view strings[kRunCells];
    FENC_ASSIGN_OR_RETURN(const int64_t bytes, ViewTexts(column, run, positions, strings));
    FENC_ASSIGN_OR_RETURN(const HostBuffer heap,
                          BorrowHostMemory(bytes + run.size * kTextHeaderBytes));
    char* next = block.buffers.emplace_back(heap).data<char>();
    for (int i = 0; i < run.size; ++i)
      texts[i * stride] = std::exchange(next, WriteText(strings[i], next));
    return absl::OkStatus();
  });
}

}  // namespace fenc::frames

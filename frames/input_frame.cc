#include "frames/input_frame.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "engine/runtime/host_pool.h"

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
    if (column.rows() != columns[0].rows()) {
      return Invalid("column ", Quote(column.name()), " has ", column.rows(), " rows, but ",
                     Quote(columns[0].name()), " has ", columns[0].rows());
    }
    const DataType wanted = layout.columns[i].datatype;
    if ((HoldsText(column) && wanted != DataType::kBytes) || wanted == DataType::kBf16) {
      return Invalid("column ", Quote(column.name()), " holds ",
                     HoldsText(column) ? "text" : "numbers", ", but the model takes ",
                     NameOf(wanted), "; cast it as training did");
    }
  }
  return InputFrame(layout, columns, rules);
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
  for (const auto& [name, type, width] : layout_.inputs) {
    Shape& shape = block.shapes.emplace_back(type.shape);
    shape[0] = count;
    FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize({type.dtype, shape}));
    const bool is_text = type.dtype == DataType::kBytes;
    TensorView& tensor = block.tensors.emplace_back(TensorView{
        .name = name, .datatype = type.dtype, .shape = shape, .bytes = bytes, .indexed = is_text});
    if (width == 1 && columns_[column].datatype() == type.dtype)
      tensor.data = columns_[column].Contiguous(first, count);
    if (width == 1 && is_text && offsets) {
      FENC_ASSIGN_OR_RETURN(const HostBuffer raw, columns_[column].AsOffsets(first, count));
      if (raw.size() > 0) {
        tensor = {name, type.dtype, shape, block.buffers.emplace_back(raw).data(), raw.size()};
        block.as_offsets.emplace_back(name);
      }
    }
    if (tensor.data != nullptr) {
      ++column;
      continue;
    }
    FENC_ASSIGN_OR_RETURN(const HostBuffer buffer, BorrowHostMemory(bytes));
    tensor.data = block.buffers.emplace_back(buffer).data();
    for (int64_t i = 0; i < width; ++i, ++column) {
      FENC_RETURN_IF_ERROR(
          is_text ? ReadTexts(column, first, count, buffer.data<Text>() + i, width, block)
                  : ReadNumbers(columns_[column], layout_.columns[column], rules_, first, count,
                                buffer.data() + i * SizeOf(type.dtype), width));
    }
  }
  return block;
}

absl::Status InputFrame::ReadTexts(size_t column, int64_t first, int64_t count, Text* target,
                                   int64_t stride, InputBlock& block) const {
  const Column& source = columns_[column];
  const std::string* stand_in = TextStandIn(layout_.columns[column]);
  return source.ForEachRun(first, count, [&](const Run& run) {
    int64_t positions[kRunCells];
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
    if (const auto null = stand_in == nullptr ? std::ranges::find(located, kNull) : located.end();
        null != located.end())
      return NullError(source, rules_, run.row + (null - located.begin()));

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
    source.ReadTexts(run.values(), located, strings);
    int64_t bytes = run.size * kTextHeaderBytes;
    size_t longest = 0;
    for (int i = 0; i < run.size; ++i) {
      if (positions[i] == kNull) strings[i] = *stand_in;
      bytes += std::ssize(strings[i]);
      longest = std::max(longest, strings[i].size());
    }
    if (longest > UINT32_MAX)
      return Invalid("column ", Quote(source.name()), " has a text of over 4 GiB");
    FENC_ASSIGN_OR_RETURN(const HostBuffer heap, BorrowHostMemory(bytes));
    char* next = block.buffers.emplace_back(heap).data<char>();
    for (int i = 0; i < run.size; ++i)
      texts[i * stride] = std::exchange(next, WriteText(strings[i], next));
    return absl::OkStatus();
  });
}

}  // namespace fenc::frames

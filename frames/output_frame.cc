#include "frames/output_frame.h"

#include <xmmintrin.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "base/quote.h"
#include "base/status.h"
#include "engine/runtime/host_pool.h"
#include "kernels/core/map_step.h"

namespace fenc::frames {
namespace {

// Four rows of four columns at a time, in the vector registers that every x86-64 has.
void TransposeFours(const float* rows, int64_t count, int64_t width, float* columns,
                    int64_t height) {
  for (int64_t row = 0; row < count; row += 4) {
    __m128 tile[4];
    for (int i = 0; i < 4; ++i) tile[i] = _mm_loadu_ps(rows + (row + i) * width);
    _MM_TRANSPOSE4_PS(tile[0], tile[1], tile[2], tile[3]);
    for (int i = 0; i < 4; ++i) _mm_storeu_ps(columns + i * height + row, tile[i]);
  }
}

// `columns` points at the first of these rows in the first column, and a column has `height` rows.
template <typename T>
void Transpose(const T* __restrict rows, int64_t count, int64_t width, T* __restrict columns,
               int64_t height) {
  if (width == 1) {
    std::copy_n(rows, count, columns);
    return;
  }
  // A tile's rows stay in the first-level cache while each column is taken from them.
  constexpr int64_t kTileRows = 128;
  for (int64_t tile = 0; tile < count; tile += kTileRows) {
    const int64_t end = std::min(tile + kTileRows, count);
    int64_t column = 0;
    for (; sizeof(T) == sizeof(float) && end % 4 == 0 && column + 4 <= width; column += 4) {
      TransposeFours(reinterpret_cast<const float*>(rows + tile * width + column), end - tile,
                     width, reinterpret_cast<float*>(columns + column * height + tile), height);
    }
    for (; column < width; ++column) {
      for (int64_t row = tile; row < end; ++row)
        columns[column * height + row] = rows[row * width + column];
    }
  }
}

// `cells` has the strings of every column, row by row.
absl::StatusOr<TextColumn> JoinColumn(std::span<const std::string_view> cells, size_t first,
                                      size_t width) {
  int64_t bytes = 0;
  for (size_t i = first; i < cells.size(); i += width) bytes += std::ssize(cells[i]);
  TextColumn column{.is_large = bytes > INT32_MAX};
  const int64_t offset_bytes = column.is_large ? sizeof(int64_t) : sizeof(int32_t);
  FENC_ASSIGN_OR_RETURN(
      column.offsets,
      BorrowHostMemory(static_cast<int64_t>(cells.size() / width + 1) * offset_bytes));
  FENC_ASSIGN_OR_RETURN(column.bytes, BorrowHostMemory(bytes));
  int64_t end = 0;
  for (size_t i = first, row = 0;; i += width, ++row) {
    if (column.is_large) {
      column.offsets.data<int64_t>()[row] = end;
    } else {
      column.offsets.data<int32_t>()[row] = static_cast<int32_t>(end);
    }
    if (i >= cells.size()) return column;
    end += static_cast<int64_t>(cells[i].copy(column.bytes.data<char>() + end, cells[i].size()));
    column.is_utf8 &= IsUtf8(cells[i]);
  }
}

absl::Status NoColumnsError(const Tensor& tensor, std::string_view why) {
  return Invalid("output ", Quote(tensor.name()), " is ", NameOf(tensor.datatype()), " ",
                 FormatShape(tensor.shape()), ", ", why,
                 "; take it as an array, or as a .npy file");
}

}  // namespace

absl::Status OutputCollector::Allocate(std::span<const Tensor> tensors) {
  std::set<std::string> taken;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const DataType type = tensors[i].datatype();
    const int64_t width = RowWidth(tensors[i].shape());
    if (width > kMaxColumns || type == DataType::kBf16)
      return NoColumnsError(tensors[i], "which columns cannot hold");
    Output& output = frame_.outputs.emplace_back(Output{type, ports_[i].ColumnNames(width)});
    for (const std::string& name : output.names) {
      if (!taken.insert(name).second) {
        return Invalid("two columns of the outputs are called ", Quote(name),
                       "; rename one in the model");
      }
    }
    output.cells = RangeOf(lists_, ports_[i].offsets, 0, frame_.rows).second;
    if (const auto lists = lists_.find(ports_[i].offsets); lists != lists_.end()) {
      const std::span<const int64_t> all = lists->second;
      output.list_offsets = output.cells > INT32_MAX
                                ? HostBuffer::Of(std::vector<int64_t>(all.begin(), all.end()))
                                : HostBuffer::Of(std::vector<int32_t>(all.begin(), all.end()));
    }
    if (type == DataType::kBytes) continue;
    FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize({type, {width, output.cells}}));
    FENC_ASSIGN_OR_RETURN(output.values, BorrowHostMemory(bytes));
  }
  return absl::OkStatus();
}

absl::Status OutputCollector::Add(int64_t first, int64_t count, std::span<const Tensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto [begin, end] = RangeOf(lists_, ports_[i].offsets, first, count);
    if (tensors[i].shape().empty() || tensors[i].shape()[0] != end - begin) {
      return NoColumnsError(tensors[i],
                            absl::StrCat("not a row for each of ", end - begin, " sent"));
    }
  }
  std::call_once(allocated_, [&] { allocation_ = Allocate(tensors); });
  FENC_RETURN_IF_ERROR(allocation_);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    const Output& output = frame_.outputs[i];
    const int64_t width = RowWidth(tensor.shape());
    if (width != std::ssize(output.names) || tensor.datatype() != output.datatype) {
      return NoColumnsError(tensor,
                            absl::StrCat("but other rows had ", output.names.size(), " columns"));
    }
    if (output.datatype == DataType::kBytes) {
      const std::lock_guard lock(mutex_);
      texts_[i].emplace(first, tensor);
      continue;
    }
    const int64_t begin = RangeOf(lists_, ports_[i].offsets, first, count).first;
    WithBitsOfSize(SizeOf(output.datatype), [&]<typename T>(T) {
      Transpose(static_cast<const T*>(tensor.view().data), tensor.shape()[0], width,
                output.values.data<T>() + begin, output.cells);
    });
  }
  return absl::OkStatus();
}

absl::StatusOr<OutputFrame> OutputCollector::Finish() && {
  for (const auto& [position, blocks] : texts_) {
    Output& output = frame_.outputs[position];
    std::vector<std::string_view> cells;
    cells.reserve(output.cells * output.names.size());
    for (const auto& [first, tensor] : blocks) {
      FENC_ASSIGN_OR_RETURN(const std::vector<std::string_view> strings, tensor.Strings());
      cells.insert(cells.end(), strings.begin(), strings.end());
    }
    for (size_t column = 0; column < output.names.size(); ++column) {
      FENC_ASSIGN_OR_RETURN(output.texts.emplace_back(),
                            JoinColumn(cells, column, output.names.size()));
    }
  }
  return std::move(frame_);
}

}  // namespace fenc::frames

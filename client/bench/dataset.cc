#include "client/bench/dataset.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "base/quote.h"
#include "base/status.h"
#include "client/infer.h"

namespace fenc::client {
namespace {

std::vector<size_t> TextOffsets(const Tensor& tensor) {
  const auto elements = tensor.Strings();
  if (!elements.ok() || elements->empty()) return {};
  const size_t width = elements->size() / tensor.shape()[0];
  std::vector<size_t> offsets = {0};
  for (size_t last = width - 1; last < elements->size(); last += width) {
    const std::string_view element = (*elements)[last];
    offsets.push_back(element.data() + element.size() - tensor.raw().data());
  }
  return offsets;
}

}  // namespace

size_t Dataset::Rows::Offset(size_t row) const {
  return text_offsets.empty() ? tensor.raw().size() / tensor.shape()[0] * row : text_offsets[row];
}

absl::StatusOr<Dataset> Dataset::Create(const std::vector<Tensor>& sliced,
                                        std::vector<Tensor> whole, size_t request_rows) {
  Dataset data;
  data.request_rows_ = data.total_rows_ = request_rows;
  for (const Tensor& tensor : sliced) {
    if (tensor.shape().empty() || tensor.shape()[0] == 0) {
      return Invalid("input ", Quote(tensor.name()), " has no rows to send");
    }
    if (tensor.shape()[0] != sliced[0].shape()[0]) {
      return Invalid("input ", Quote(tensor.name()), " has ", tensor.shape()[0], " rows, but ",
                     Quote(sliced[0].name()), " has ", sliced[0].shape()[0],
                     "; give them the same number");
    }
    data.total_rows_ = tensor.shape()[0];
    data.request_bytes_ += static_cast<double>(tensor.raw().size()) *
                           static_cast<double>(request_rows) /
                           static_cast<double>(data.total_rows_);
    data.sliced_.push_back({tensor, TextOffsets(tensor)});
  }
  for (const Tensor& tensor : whole)
    data.request_bytes_ += static_cast<double>(tensor.raw().size());
  if (data.request_bytes_ > kMaxMessageBytes) {
    return Invalid("a request of ", request_rows, " rows would be over 2 GiB; lower --rows");
  }
  data.whole_ = std::move(whole);
  return data;
}

size_t Dataset::request_count() const {
  const size_t covering = (total_rows_ + request_rows_ - 1) / request_rows_;
  const auto fitting = static_cast<size_t>(kMaxPreparedBytes / std::max(request_bytes_, 1.0));
  return std::clamp<size_t>(std::min(covering, fitting), 1, kMaxPreparedRequests);
}

absl::StatusOr<std::vector<Tensor>> Dataset::Inputs(size_t request) const {
  std::vector<Tensor> inputs = whole_;
  for (const Rows& rows : sliced_) {
    const Tensor& all = rows.tensor;
    std::string raw;
    size_t first = request * request_rows_ % total_rows_;
    for (size_t left = request_rows_; left > 0; first = 0) {
      const size_t count = std::min(left, total_rows_ - first);
      raw.append(all.raw().data() + rows.Offset(first),
                 rows.Offset(first + count) - rows.Offset(first));
      left -= count;
    }
    Shape shape = all.shape();
    shape[0] = static_cast<int64_t>(request_rows_);
    FENC_ASSIGN_OR_RETURN(Tensor input, Tensor::FromRaw(all.name(), all.datatype(),
                                                        std::move(shape), std::move(raw)));
    inputs.push_back(std::move(input));
  }
  return inputs;
}

}  // namespace fenc::client

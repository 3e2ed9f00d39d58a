// The rows that a benchmark sends, cut into the inputs of successive requests.
#pragma once

#include <cstddef>
#include <vector>

#include <absl/status/statusor.h>

#include "base/tensor.h"

namespace fenc::client {

// Bounds on the requests that a benchmark prepares. The first is kept whatever its size.
inline constexpr size_t kMaxPreparedRequests = size_t{1} << 16;
inline constexpr size_t kMaxPreparedBytes = size_t{512} << 20;

class Dataset {
 public:
  // Each of `sliced` is cut along its first dimension. Each of `whole` goes in every request.
  static absl::StatusOr<Dataset> Create(const std::vector<Tensor>& sliced,
                                        std::vector<Tensor> whole, size_t request_rows);

  size_t request_rows() const { return request_rows_; }
  size_t total_rows() const { return total_rows_; }

  // Enough to cover every row, unless that would pass the bounds above.
  size_t request_count() const;

  // A request that runs past the last row goes on from the first.
  absl::StatusOr<std::vector<Tensor>> Inputs(size_t request) const;

 private:
  struct Rows {
    // Where a row begins in the tensor's data, or for the row past the last where the data ends.
    size_t Offset(size_t row) const;

    Tensor tensor;
    std::vector<size_t> text_offsets;  // Only BYTES rows vary in length.
  };

  Dataset() = default;

  std::vector<Rows> sliced_;
  std::vector<Tensor> whole_;
  size_t request_rows_ = 1;
  size_t total_rows_ = 1;
  double request_bytes_ = 0;  // On average.
};

}  // namespace fenc::client

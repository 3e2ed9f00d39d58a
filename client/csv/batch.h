// Turns the next rows of a CSV file into a model's inputs.

#ifndef FENC_CLIENT_CSV_BATCH_H_
#define FENC_CLIENT_CSV_BATCH_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "client/csv/columns.h"
#include "client/csv/reader.h"
#include "client/tensor.h"

namespace fenc::client {

// Gives a tensor for each input, and adds the line of each row to `lines`.
absl::StatusOr<std::vector<Tensor>> ReadBatch(CsvReader& reader, const InputColumns& columns,
                                              size_t max_rows, size_t max_bytes,
                                              std::vector<int64_t>& lines);

}  // namespace fenc::client

#endif  // FENC_CLIENT_CSV_BATCH_H_

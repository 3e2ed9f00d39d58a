// Collects a model's output tensors, which are rows, as columns.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/c/abi.h>

#include "base/host_buffer.h"
#include "base/tensor.h"
#include "frames/schema.h"

namespace fenc::frames {

// Laid out as in Arrow. The offsets have 64 bits only if they must.
struct TextColumn {
  HostBuffer offsets;
  HostBuffer bytes;
  bool is_large = false;
  bool is_utf8 = true;
};

// The columns of one output tensor.
struct Output {
  DataType datatype = DataType::kFp32;
  std::vector<std::string> names;
  HostBuffer values;              // Unless it is text: one column after another. A BOOL is a byte.
  std::vector<TextColumn> texts;  // Otherwise.
  int64_t cells = 0;        // In a column. They are the frame's rows, unless it has lists of them.
  HostBuffer list_offsets;  // If it has. They have 64 bits only if they must.
};

struct OutputFrame {
  // As a struct array, which is how the C data interface spells a table. Numbers are not copied.
  void Export(ArrowSchema& schema, ArrowArray& array) const;

  int64_t rows = 0;
  std::vector<Output> outputs;
};

class OutputCollector {
 public:
  OutputCollector(std::span<const PortSchema> ports, int64_t rows, ListOffsets lists = {})
      : ports_(ports), lists_(std::move(lists)), frame_{rows} {}

  // Takes the outputs of some rows, in the ports' order. Safe for any number of threads.
  absl::Status Add(int64_t first, int64_t count, std::span<const Tensor> tensors);

  // Once every row has been added.
  absl::StatusOr<OutputFrame> Finish() &&;

 private:
  // The first tensors show the types, and the widths that the model leaves free.
  absl::Status Allocate(std::span<const Tensor> tensors);

  const std::span<const PortSchema> ports_;
  const ListOffsets lists_;
  std::once_flag allocated_;
  absl::Status allocation_;
  OutputFrame frame_;
  std::mutex mutex_;
  // Text waits here, by output and first row, as its size is known only at the end.
  std::map<size_t, std::map<int64_t, Tensor>> texts_;
};

}  // namespace fenc::frames

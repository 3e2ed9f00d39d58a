// How a model's tensors are laid out as columns: the first dimension is the row, and the others are
// flattened. The same rules serve frames, Parquet and CSV, in this process or on a server.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "base/tensor_type.h"
#include "engine/plan/port_hints.h"

namespace fenc::frames {

inline constexpr int64_t kMaxColumns = 1 << 20;

// For each input of offsets, by name: where each row's list starts among a whole frame's items, and
// then their number.
using ListOffsets = std::map<std::string, std::span<const int64_t>>;

// One input or output.
struct PortSchema {
  // The names that the model carries; or else NAME for one column, and NAME_0, NAME_1... for more.
  std::vector<std::string> ColumnNames(int64_t width) const;

  std::string name;
  TensorType type;
  std::vector<std::string> carried_names;
  StandIns null;
  StandIns empty_text;
  // As in PortHints, but by name.
  std::string offsets;
  std::optional<bool> has_last_offset;
};

struct Schema {
  // Adds what a plan in JSON says of the ports. Servers other than fenc give none.
  absl::Status ReadPlan(std::string_view json);

  // Those named, in that order; or with no names, all.
  absl::StatusOr<std::vector<PortSchema>> Outputs(std::span<const std::string> names) const;

  std::string model;
  std::vector<PortSchema> inputs;
  std::vector<PortSchema> outputs;
  std::optional<bool> row_wise;  // Not known without a plan.
  // Floats that tables look up, such as "id" or "X[3]". An empty name may be any of them.
  std::set<std::string> float_key_features;
};

struct InputColumn {
  std::string name;
  DataType datatype = DataType::kFp32;
  std::optional<KeyValue> null;  // What to send for one. Without this, only floats may be null.
  std::optional<KeyValue> empty_text;  // The same, where a null and the empty string look alike.
  bool holds_keys = false;  // A table looks this float up, so rounding would change its key.
  bool is_list = false;     // Each cell is a list of such elements.
};

struct InputLayout {
  struct Input {
    std::string name;
    TensorType type;      // Only the first dimension may be free.
    int64_t width = 1;    // 0 for the offsets of lists, which come from the lists' own column.
    std::string offsets;  // As in PortSchema.
    std::optional<bool> has_last_offset;
  };

  std::vector<std::string> names() const;

  std::vector<Input> inputs;
  std::vector<InputColumn> columns;  // Those of each input in turn.
};

// `named` lists the columns that fill the inputs, in order. If it is empty they go by the model's
// names. `option` is what users know that list as, such as "--columns".
absl::StatusOr<InputLayout> LayOutInputs(const Schema& schema, std::span<const std::string> named,
                                         std::string_view option);

// The range of a tensor's first axis that some rows of a frame have. `offsets` is as in PortSchema.
std::pair<int64_t, int64_t> RangeOf(const ListOffsets& lists, const std::string& offsets,
                                    int64_t first, int64_t count);

// The number of cells in a row; or 0 if it has no rows, or a later dimension is free.
int64_t RowWidth(std::span<const int64_t> shape);

}  // namespace fenc::frames

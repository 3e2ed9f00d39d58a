// Chosen columns of a file, a row at a time, as text. Every error begins with the path.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "base/data_type.h"
#include "client/csv/options.h"

namespace fenc::client {

// A `column` counts among the wanted columns, not among the file's.
class RowReader {
 public:
  virtual ~RowReader() = default;

  // Moves to the next row. False at the end.
  virtual absl::StatusOr<bool> Next() = 0;

  virtual const std::string& cell(size_t column) const = 0;
  virtual absl::Status Parse(size_t column, DataType type, std::string& element) const;
  // Known only for a format whose columns have types.
  virtual std::optional<DataType> stored_type(size_t /*column*/) const { return std::nullopt; }

  // From 0 to 1. Always 0 for a pipe.
  virtual double fraction_read() const { return 0; }
  // The choices made so far that the user may not expect.
  virtual std::vector<std::string> Notes() const { return {}; }

  // Such as: rows.csv: line 7, column "id": "x"
  std::string DescribeCell(size_t column) const;
  // Such as "line 7"; or "row 6" in a format that has no lines, where the first is row 0.
  std::string DescribeRow() const;

  const std::string& name(size_t column) const { return state_.names[column]; }
  size_t column_count() const { return state_.names.size(); }
  const std::string& path() const { return state_.path; }
  int64_t line() const { return state_.line; }
  int64_t rows_read() const { return state_.rows_read; }
  DecimalMark decimal() const { return state_.decimal; }

  struct State {
    std::string path;
    std::vector<std::string> names;
    DecimalMark decimal = DecimalMark::kPoint;
    const char* line_word = "line";
    std::string first_row_doubt;  // An ending for an error in the first row.
    int64_t line = 0;
    int64_t rows_read = 0;
  };

 protected:
  explicit RowReader(State state) : state_(std::move(state)) {}
  RowReader(RowReader&&) = default;

  std::string Doubt() const { return state_.rows_read > 1 ? "" : state_.first_row_doubt; }

  State state_;  // NOLINT(misc-non-private-member-variables-in-classes): each reader moves it on.

 private:
  friend class StoredRows;
};

// Some rows that were taken out of a reader, so that another thread can parse them.
class StoredRows final : public RowReader {
 public:
  // It stops at either limit. An error of `source` is kept, and given after the rows above it.
  StoredRows(RowReader& source, size_t max_rows, size_t max_bytes);

  size_t size() const { return lines_.size(); }
  const std::vector<int64_t>& lines() const { return lines_; }
  const absl::Status& failure() const { return failure_; }
  void Rewind();

  absl::StatusOr<bool> Next() override;
  const std::string& cell(size_t column) const override {
    return cells_[(next_ - 1) * column_count() + column];
  }

 private:
  std::vector<std::string> cells_;
  std::vector<int64_t> lines_;
  absl::Status failure_;
  size_t next_ = 0;
};

}  // namespace fenc::client

// Splits a stream into records as RFC 4180 describes them, and keeps count of lines.
#pragma once

#include <cstddef>
#include <cstdint>
#include <istream>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace fenc::client {

struct Record {
  // Nothing but separators and spaces. A quoted cell is a value, even if it is empty.
  bool IsBlank() const;
  // The number of cells up to the last that holds anything.
  size_t FilledWidth() const;

  std::vector<std::string> cells;  // An empty line has one.
  bool has_quotes = false;
  int64_t line = 0;   // Where it starts, from 1.
  size_t offset = 0;  // Likewise, in bytes from 0.
};

struct Dialect {
  char separator = ',';
  bool trim = false;   // Spaces around an unquoted cell are padding.
  bool strict = true;  // A stray quote is an error.
};

class RecordReader {
 public:
  // Reads `head`, which starts on `first_line`, then `rest` unless it is null.
  RecordReader(Dialect dialect, std::string head, std::unique_ptr<std::istream> rest = nullptr,
               int64_t first_line = 1);

  // False at the end. An error begins with the line.
  absl::StatusOr<bool> Next(Record& record);

  size_t bytes_read() const { return buffer_offset_ + position_; }

 private:
  static constexpr int kEnd = -1;

  // The next byte, which stays unread, or kEnd.
  int Peek();
  // Reads the byte that Peek gave, and counts it if it ends a line. CR LF is one line's end.
  char Take();
  bool IsPadding(int byte) const;
  bool EndsCell(int byte) const;

  // Each reads one cell, up to the separator or line's end that follows it.
  absl::Status ReadBareCell(int64_t line, std::string& cell);
  absl::Status ReadQuotedCell(int64_t line, std::string& cell);

  Dialect dialect_;
  std::unique_ptr<std::istream> rest_;
  std::string buffer_;
  size_t position_ = 0;
  size_t buffer_offset_ = 0;
  int64_t line_;
  bool after_return_ = false;
};

}  // namespace fenc::client

#include "client/csv/record_reader.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>

#include "base/status.h"

namespace fenc::client {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 18;
// Without a limit, one unclosed quote would pull the rest of the file into memory.
constexpr size_t kMaxCellBytes = size_t{16} << 20;

absl::Status StrayQuoteError(int64_t line) {
  return Invalid("line ", line,
                 ": a stray quote; quote the whole cell, and write \" in it as \"\", or pass "
                 "--trim-spaces if spaces surround its quotes");
}

absl::Status LongCellError(int64_t line) {
  return Invalid("line ", line, ": a cell is over 16 MiB; look for an unclosed quote");
}

}  // namespace

size_t Record::FilledWidth() const {
  size_t width = cells.size();
  while (width > 0 && absl::StripAsciiWhitespace(cells[width - 1]).empty()) --width;
  return width;
}

bool Record::IsBlank() const { return !has_quotes && FilledWidth() == 0; }

RecordReader::RecordReader(Dialect dialect, std::string head, std::unique_ptr<std::istream> rest,
                           int64_t first_line)
    : dialect_(dialect), rest_(std::move(rest)), buffer_(std::move(head)), line_(first_line) {}

int RecordReader::Peek() {
  if (position_ == buffer_.size() && rest_ != nullptr) {
    buffer_offset_ += std::exchange(position_, 0);
    buffer_.resize(kChunkBytes);
    buffer_.resize(rest_->read(buffer_.data(), kChunkBytes).gcount());
  }
  return position_ == buffer_.size() ? kEnd : static_cast<unsigned char>(buffer_[position_]);
}

char RecordReader::Take() {
  const char byte = buffer_[position_++];
  if (byte == '\r' || (byte == '\n' && !after_return_)) ++line_;
  after_return_ = byte == '\r';
  return byte;
}

bool RecordReader::IsPadding(int byte) const {
  return dialect_.trim && (byte == ' ' || byte == '\t') && !EndsCell(byte);
}

bool RecordReader::EndsCell(int byte) const {
  return byte == static_cast<unsigned char>(dialect_.separator) || byte == '\n' || byte == '\r' ||
         byte == kEnd;
}

absl::Status RecordReader::ReadBareCell(int64_t line, std::string& cell) {
  for (int byte = Peek(); !EndsCell(byte); byte = Peek()) {
    if (byte == '"' && dialect_.strict) return StrayQuoteError(line);
    if (cell.size() == kMaxCellBytes) return LongCellError(line);
    cell += Take();
    // The rest of the cell is usually in the buffer, and holds nothing to count or check.
    const size_t limit = std::min(buffer_.size(), position_ + (kMaxCellBytes - cell.size()));
    size_t end = position_;
    while (end < limit && buffer_[end] != '"' &&
           !EndsCell(static_cast<unsigned char>(buffer_[end])))
      ++end;
    cell.append(buffer_, position_, end - position_);
    position_ = end;
  }
  while (!cell.empty() && IsPadding(cell.back())) cell.pop_back();
  return absl::OkStatus();
}

absl::Status RecordReader::ReadQuotedCell(int64_t line, std::string& cell) {
  Take();
  while (Peek() != kEnd) {
    if (cell.size() > kMaxCellBytes) return LongCellError(line);
    cell += Take();
    if (cell.back() != '"') continue;
    if (Peek() == '"') {
      Take();
      continue;
    }
    const size_t before_quote = cell.size() - 1;
    while (IsPadding(Peek()) && cell.size() <= kMaxCellBytes) cell += Take();
    if (EndsCell(Peek())) {
      cell.resize(before_quote);
      return absl::OkStatus();
    }
    if (dialect_.strict) return StrayQuoteError(line);
  }
  if (!dialect_.strict) return absl::OkStatus();
  return Invalid("line ", line, ": a quote is opened and never closed; close it");
}

absl::StatusOr<bool> RecordReader::Next(Record& record) {
  if (after_return_ && Peek() == '\n') Take();
  record.cells.clear();
  record.has_quotes = false;
  record.line = line_;
  record.offset = bytes_read();
  absl::Status status;
  for (bool more = Peek() != kEnd; more;) {
    std::string& cell = record.cells.emplace_back();
    while (IsPadding(Peek())) Take();
    const bool quoted = Peek() == '"';
    status = quoted ? ReadQuotedCell(record.line, cell) : ReadBareCell(record.line, cell);
    record.has_quotes |= quoted;
    more = status.ok() && Peek() != kEnd && Take() == dialect_.separator;
  }
  // A failed read looks like the end of the file, so it is the cause of whatever else went wrong.
  if (rest_ != nullptr && rest_->bad())
    return Invalid("line ", line_, ": the system could not read on from here");
  FENC_RETURN_IF_ERROR(status);
  return !record.cells.empty();
}

}  // namespace fenc::client

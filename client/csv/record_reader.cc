#include "client/csv/record_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/internal/errors.h"

namespace fenc::client {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 18;
// Without a limit, one unclosed quote would pull the rest of the file into memory.
constexpr size_t kMaxCellBytes = size_t{16} << 20;

struct Sink {
  Record& record;
  bool complete = false;
};

void OnCell(void* text, size_t size, void* sink) {
  Record& record = static_cast<Sink*>(sink)->record;
  if (text == nullptr) {
    record.cells.emplace_back();
    return;
  }
  record.cells.emplace_back(static_cast<const char*>(text), size);
  record.has_quoted_empty |= size == 0;
}

void OnRecordEnd(int /*terminator*/, void* sink) {
  auto& [record, complete] = *static_cast<Sink*>(sink);
  if (record.cells.empty()) record.cells.emplace_back();
  complete = true;
}

absl::Status UnclosedQuoteError(const Record& record) {
  return Invalid("line %d: a quote is opened and never closed; close it", record.line);
}

}  // namespace

size_t Record::FilledWidth() const {
  size_t width = cells.size();
  while (width > 0 && absl::StripAsciiWhitespace(cells[width - 1]).empty()) --width;
  return width;
}

bool Record::IsBlank() const { return !has_quoted_empty && FilledWidth() == 0; }

void RecordReader::ParserDeleter::operator()(csv_parser* parser) const {
  csv_free(parser);
  delete parser;
}

RecordReader::RecordReader(Dialect dialect, std::string head, std::unique_ptr<std::istream> rest,
                           int64_t first_line)
    : parser_(new csv_parser), rest_(std::move(rest)), buffer_(std::move(head)), line_(first_line) {
  csv_init(parser_.get(),
           CSV_REPALL_NL | CSV_EMPTY_IS_NULL | (dialect.strict ? CSV_STRICT | CSV_STRICT_FINI : 0));
  csv_set_delim(parser_.get(), dialect.separator);
  csv_set_blk_size(parser_.get(), kChunkBytes);
  if (!dialect.trim) csv_set_space_func(parser_.get(), [](unsigned char) { return 0; });
}

absl::StatusOr<bool> RecordReader::Refill() {
  if (rest_ == nullptr) return false;
  buffer_offset_ += std::exchange(position_, 0);
  buffer_.resize(kChunkBytes);
  buffer_.resize(rest_->read(buffer_.data(), kChunkBytes).gcount());
  if (rest_->bad()) return Invalid("line %d: the system could not read on from here", line_);
  return !buffer_.empty();
}

absl::StatusOr<bool> RecordReader::Next(Record& record) {
  record.cells.clear();
  record.has_quoted_empty = false;
  record.line = line_;
  record.offset = bytes_read();
  Sink sink{record};
  // libcsv is fed a line at a time, so that it stops after one record.
  while (!sink.complete) {
    if (position_ == buffer_.size()) {
      FENC_TRY_ASSIGN(const bool more, Refill());
      if (more) continue;
      if (csv_fini(parser_.get(), OnCell, OnRecordEnd, &sink) == 0) return sink.complete;
      return UnclosedQuoteError(record);
    }
    const char* begin = buffer_.data() + position_;
    const bool ends_crlf = std::exchange(after_return_, false) && *begin == '\n';
    if (ends_crlf && record.offset == bytes_read()) {
      ++position_;
      ++record.offset;
      continue;
    }
    const char* last = std::find_if(begin, &std::as_const(buffer_).back(),
                                    [](char byte) { return byte == '\n' || byte == '\r'; });
    const size_t size = last - begin + 1;
    if (csv_parse(parser_.get(), begin, size, OnCell, OnRecordEnd, &sink) != size) {
      return Invalid(R"(line %d: a stray quote; quote the whole cell, and write " in it as "", )"
                     "or pass --trim-spaces if spaces surround its quotes",
                     record.line);
    }
    if (csv_get_buffer_size(parser_.get()) > kMaxCellBytes) {
      return Invalid("line %d: a cell is over 16 MiB; look for an unclosed quote", record.line);
    }
    position_ += size;
    after_return_ = *last == '\r';
    if (after_return_ || (*last == '\n' && !ends_crlf)) ++line_;
  }
  return true;
}

}  // namespace fenc::client

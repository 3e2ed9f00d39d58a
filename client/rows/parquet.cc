#include "client/rows/parquet.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <tuple>
#include <utility>

#include <absl/strings/match.h>
#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/compute/cast.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/util/thread_pool.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>
#include <parquet/exception.h>

#include "base/container_limits.h"
#include "base/quote.h"
#include "base/staged_file.h"
#include "base/status.h"
#include "client/rows/int96.h"

namespace fenc::client {
namespace {

// By default Arrow counts the machine's cores, and not the container's.
void SizeArrowsThreads() { std::ignore = arrow::SetCpuThreadPoolCapacity(AvailableCores()); }

// Parquet numbers only the leaves of nested columns.
void AddLeaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) AddLeaves(child, leaves);
}

// pandas gives a categorical the narrowest indices that its own file needs. Several files or row
// groups together may have more categories than that.
std::shared_ptr<arrow::DataType> WithWideIndices(const std::shared_ptr<arrow::DataType>& type) {
  arrow::FieldVector parts;
  for (const auto& part : type->fields())
    parts.push_back(part->WithType(WithWideIndices(part->type())));
  if (type->id() == arrow::Type::STRUCT) return arrow::struct_(parts);
  if (type->id() == arrow::Type::LIST) return arrow::list(parts[0]);
  if (type->id() == arrow::Type::LARGE_LIST) return arrow::large_list(parts[0]);
  if (type->id() != arrow::Type::DICTIONARY) return type;
  const auto& narrow = static_cast<const arrow::DictionaryType&>(*type);
  if (narrow.bit_width() >= 32) return type;
  const bool is_signed = arrow::is_signed_integer(narrow.index_type()->id());
  return arrow::dictionary(is_signed ? arrow::int32() : arrow::uint32(), narrow.value_type(),
                           narrow.ordered());
}

arrow::Result<ArrowBatch> WithWideIndices(ArrowBatch batch) {
  for (int i = 0; i < batch->num_columns(); ++i) {
    const std::shared_ptr<arrow::Field> field = batch->schema()->field(i);
    const auto wide = WithWideIndices(field->type());
    if (wide->Equals(field->type())) continue;
    ARROW_ASSIGN_OR_RAISE(const auto column, arrow::compute::Cast(*batch->column(i), wide));
    ARROW_ASSIGN_OR_RAISE(batch, batch->SetColumn(i, field->WithType(wide), column));
  }
  return batch;
}

class Reader final : public ParquetReader {
 public:
  Reader(std::string path, int64_t batch_rows) : path_(std::move(path)), batch_rows_(batch_rows) {}

  absl::Status Open(const WantedColumns& wanted) {
    parquet::ReaderProperties reading;
    reading.enable_buffered_stream();  // Or else a whole row group is read at once.
    reading.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties decoding(/*use_threads=*/true);
    decoding.set_pre_buffer(false);
    decoding.set_batch_size(batch_rows_);
    const auto open = [&] {
      parquet::arrow::FileReaderBuilder builder;
      FENC_RETURN_IF_ERROR(FromArrow(builder.OpenFile(path_, /*memory_map=*/false, reading)));
      return FromArrow(builder.properties(decoding)->Build(&file_));
    };
    decoding.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    FENC_RETURN_IF_ERROR(open());
    std::shared_ptr<arrow::Schema> schema;
    FENC_RETURN_IF_ERROR(FromArrow(file_->GetSchema(&schema)));
    FENC_ASSIGN_OR_RETURN(const std::vector<int> fields, Find(wanted, *schema));

    // A column may be wanted twice, and is read once.
    std::vector<int> distinct = fields;
    std::ranges::sort(distinct);
    distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
    for (const int field : fields) {
      order_.push_back(
          static_cast<int>(std::ranges::lower_bound(distinct, field) - distinct.begin()));
    }
    std::vector<int> leaves;
    for (const int field : distinct) AddLeaves(file_->manifest().schema_fields[field], leaves);
    FENC_ASSIGN_OR_RETURN(const auto unit, UnitOfInt96(*file_->parquet_reader(), leaves));
    if (unit != decoding.coerce_int96_timestamp_unit()) {
      decoding.set_coerce_int96_timestamp_unit(unit);
      FENC_RETURN_IF_ERROR(open());
    }
    std::vector<int> groups(file_->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    return FromArrow(file_->GetRecordBatchReader(groups, leaves).Value(&batches_));
  }

  absl::StatusOr<ArrowBatch> Next() override {
    arrow::Result<ArrowBatch> batch = Read();
    if (!batch.ok()) return Annotate(FromArrow(batch.status()), path_, ": it is damaged");
    return *std::move(batch);
  }

  int64_t total_rows() const override { return file_->parquet_reader()->metadata()->num_rows(); }

 private:
  static absl::StatusOr<std::vector<int>> Find(const WantedColumns& wanted,
                                               const arrow::Schema& schema) {
    std::vector<int> fields;
    std::vector<std::string> lacking;
    for (const std::string& name : wanted.names) {
      const std::vector<int> found = schema.GetAllFieldIndices(name);
      if (found.size() > 1) return Invalid("two columns are called ", Quote(name), "; rename one");
      if (found.empty()) lacking.push_back(name);
      fields.insert(fields.end(), found.begin(), found.end());
    }
    if (lacking.empty()) return fields;
    if (!wanted.or_in_order || std::ssize(wanted.names) != schema.num_fields()) {
      return Invalid("no column ", QuoteList(lacking), " among ", QuoteList(schema.field_names()),
                     "; ", wanted.advice);
    }
    fields.resize(wanted.names.size());
    std::iota(fields.begin(), fields.end(), 0);
    return fields;
  }

  // Arrow cuts a batch wherever a column's dictionary changes, as it does between row groups. The
  // pieces add up to whole batches again.
  arrow::Result<ArrowBatch> Read() try {
    arrow::RecordBatchVector pieces;
    for (int64_t rows = 0; rows < batch_rows_; rows += pieces.back()->num_rows()) {
      ARROW_ASSIGN_OR_RAISE(ArrowBatch piece, batches_->Next());
      if (piece == nullptr) break;
      ARROW_ASSIGN_OR_RAISE(pieces.emplace_back(), WithWideIndices(std::move(piece)));
    }
    if (pieces.empty()) {
      ARROW_ASSIGN_OR_RAISE(ArrowBatch empty, arrow::RecordBatch::MakeEmpty(batches_->schema()));
      ARROW_ASSIGN_OR_RAISE(pieces.emplace_back(), WithWideIndices(std::move(empty)));
    }
    ARROW_ASSIGN_OR_RAISE(const ArrowBatch whole,
                          pieces.size() == 1 ? pieces[0] : arrow::ConcatenateRecordBatches(pieces));
    return whole->SelectColumns(order_);
  } catch (const parquet::ParquetException& error) {
    return arrow::Status::IOError(error.what());
  }

  const std::string path_;
  const int64_t batch_rows_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::vector<int> order_;  // Of the wanted columns, among those that are read.
};

// Arrow hands over a whole row group at once. A thread of its own puts that in the file while the
// next is encoded.
class StagedStream final : public arrow::io::OutputStream {
 public:
  explicit StagedStream(StagedFile file) : file_(std::move(file)) {}

  absl::Status Commit() {
    FENC_RETURN_IF_ERROR(FromArrow(Drain(0)));
    return file_.Commit();
  }

  arrow::Status Write(const void* data, int64_t bytes) override {
    return Write(
        arrow::Buffer::FromString({static_cast<const char*>(data), static_cast<size_t>(bytes)}));
  }
  arrow::Status Write(const std::shared_ptr<arrow::Buffer>& buffer) override {
    ARROW_RETURN_NOT_OK(Drain(kMaxPendingBytes));
    ARROW_ASSIGN_OR_RAISE(arrow::Future<> written, thread_->Submit([this, buffer] {
      const absl::Status status = file_.Append(std::string_view(*buffer));
      return status.ok() ? arrow::Status::OK() : arrow::Status::IOError(status.message());
    }));
    pending_.emplace_back(position_, std::move(written));
    position_ += buffer->size();
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  static constexpr int64_t kMaxPendingBytes = 128 << 20;

  // A write that failed stays first, so that every later call fails too.
  arrow::Status Drain(int64_t bytes_left) {
    for (; !pending_.empty() && position_ - pending_.front().first >= bytes_left;
         pending_.pop_front())
      ARROW_RETURN_NOT_OK(pending_.front().second.status());
    return arrow::Status::OK();
  }

  StagedFile file_;
  int64_t position_ = 0;
  std::deque<std::pair<int64_t, arrow::Future<>>> pending_;  // With where each starts.
  // It comes last, so that it stops before the file goes.
  const std::shared_ptr<arrow::internal::ThreadPool> thread_ =
      *arrow::internal::ThreadPool::Make(1);
};

class Writer final : public ParquetWriter {
 public:
  explicit Writer(StagedFile file) : stream_(std::make_shared<StagedStream>(std::move(file))) {}

  absl::Status Append(const ArrowBatch& given) override try {
    ArrowBatch batch = given;
    if (writer_ == nullptr) FENC_RETURN_IF_ERROR(Start(batch->schema()));
    for (int i = 0; i < batch->num_columns(); ++i) {
      const arrow::DataType& before = *writer_->schema()->field(i)->type();
      if (before.Equals(batch->column(i)->type())) continue;
      // An output is text in each batch where all its bytes are UTF-8.
      const arrow::Type::type now = batch->column(i)->type_id();
      if (before.id() == arrow::Type::BINARY && now == arrow::Type::STRING) {
        const auto bytes = *batch->column(i)->View(arrow::binary());
        batch = *batch->SetColumn(i, writer_->schema()->field(i), bytes);
        continue;
      }
      if (before.id() == arrow::Type::STRING && now == arrow::Type::BINARY) {
        return Invalid("column ", Quote(batch->column_name(i)),
                       " began as text, but now has bytes that may not be UTF-8; write CSV, or put "
                       "those rows first");
      }
      return Invalid("column ", Quote(batch->column_name(i)), " holds ",
                     batch->column(i)->type()->ToString(), ", but in earlier rows it held ",
                     before.ToString(), "; give the files one schema");
    }
    return FromArrow(writer_->WriteRecordBatch(*batch));
  } catch (const parquet::ParquetException& error) {
    return Invalid(error.what());
  }

  absl::Status Commit() override {
    FENC_RETURN_IF_ERROR(FromArrow(writer_->Close()));
    return stream_->Commit();
  }

 private:
  absl::Status Start(const std::shared_ptr<arrow::Schema>& schema) {
    // A row group is held until it is full, so a wide table gets fewer rows in one.
    constexpr int64_t kGroupCells = 1 << 26;
    const int64_t group_rows = std::clamp<int64_t>(kGroupCells / std::max(schema->num_fields(), 1),
                                                   1, parquet::DEFAULT_MAX_ROW_GROUP_LENGTH);
    parquet::WriterProperties::Builder format;
    format.compression(parquet::Compression::SNAPPY)->max_row_group_length(group_rows);
    for (const auto& field : schema->fields()) {
      // Searching floats for repeats would take longer than all the rest of the run.
      if (arrow::is_floating(field->type()->id())) format.disable_dictionary(field->name());
    }
    const auto encoding =
        parquet::ArrowWriterProperties::Builder().store_schema()->set_use_threads(true)->build();
    return FromArrow(parquet::arrow::FileWriter::Open(*schema, arrow::default_memory_pool(),
                                                      stream_, format.build(), encoding)
                         .Value(&writer_));
  }

  std::shared_ptr<StagedStream> stream_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

bool IsParquet(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".parquet") || absl::EndsWithIgnoreCase(path, ".pq");
}

absl::StatusOr<std::unique_ptr<ParquetReader>> ParquetReader::Open(const std::string& path,
                                                                   const WantedColumns& wanted,
                                                                   int64_t batch_rows) try {
  SizeArrowsThreads();
  auto reader = std::make_unique<Reader>(path, batch_rows);
  FENC_RETURN_IF_ERROR(Annotate(reader->Open(wanted), path));
  return reader;
} catch (const parquet::ParquetException& error) {
  return Invalid(path, ": ", error.what());
}

absl::StatusOr<std::unique_ptr<ParquetWriter>> ParquetWriter::Create(const std::string& path) {
  SizeArrowsThreads();
  FENC_ASSIGN_OR_RETURN(StagedFile file, StagedFile::Create(path));
  return std::make_unique<Writer>(std::move(file));
}

}  // namespace fenc::client

#include "client/rows/row_stream.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "base/quote.h"
#include "base/status.h"
#include "client/csv/batch.h"
#include "client/infer.h"
#include "client/rows/row_source.h"
#include "frames/transform.h"

namespace fenc::client {
namespace {

// Both keep a request far below a server's usual limit, and the command's memory small.
constexpr int64_t kBatchCells = 1 << 18;
constexpr size_t kBatchBytes = size_t{16} << 20;

// Zero unless the model or the user has said how many rows make a batch.
int64_t ChosenRows(const RowStream& stream, const frames::InputLayout& layout) {
  for (const auto& input : layout.inputs) {
    if (input.type.shape[0] > 0) return input.type.shape[0];
  }
  return stream.options.batch_rows;
}

// Each thread reads a batch in its turn, works on it beside the others, and hands it on in its
// turn.
class Streamer {
 public:
  Streamer(const frames::RowModel& model, const RowStream& stream, const TakeBatch& take,
           InputColumns columns, std::vector<frames::PortSchema> outputs)
      : model_(model),
        stream_(stream),
        take_(take),
        columns_(std::move(columns)),
        outputs_(std::move(outputs)),
        chosen_rows_(ChosenRows(stream, columns_.layout)),
        source_(stream.paths, SourceOptions()) {}

  absl::Status Run() {
    std::vector<std::jthread> helpers;
    for (int i = 1; i < stream_.threads; ++i) helpers.emplace_back([this] { Work(); });
    Work();
    helpers.clear();
    return status_;
  }

 private:
  bool MayMixRows() const { return model_.schema().row_wise == false; }

  RowSource::Options SourceOptions() const {
    const int64_t cells = frames::CellsInRow(columns_.layout, outputs_) + std::ssize(stream_.keep);
    const auto rows_for = [&](int64_t batch_cells) {
      return chosen_rows_ > 0 ? chosen_rows_ : std::max<int64_t>(1, batch_cells / cells);
    };
    WantedColumns wanted = columns_.wanted;
    wanted.names.insert(wanted.names.end(), stream_.keep.begin(), stream_.keep.end());
    if (!stream_.keep.empty()) wanted.advice += ", and check --keep";
    return {.wanted = wanted,
            .csv = stream_.options.csv,
            .csv_rows = rows_for(kBatchCells),
            .csv_bytes = MayMixRows() && chosen_rows_ > 0 ? kMaxMessageBytes : kBatchBytes,
            .parquet_rows = rows_for(stream_.parquet_cells)};
  }

  void Work() {
    for (;;) {
      std::unique_lock reading(read_mutex_);
      if (read_all_) return;
      absl::StatusOr<std::optional<SourceBatch>> batch = source_.Next();
      read_all_ = !batch.ok() || !batch->has_value();
      if (batch.ok() && read_all_) return;
      const int64_t number = batches_read_++;
      reading.unlock();

      const absl::StatusOr<InOrder> rest = batch.ok() ? Process(**batch, number) : batch.status();
      std::unique_lock writing(write_mutex_);
      turn_changed_.wait(writing, [&] { return turn_ == number; });
      if (status_.ok()) status_ = rest.ok() ? (*rest)() : rest.status();
      ++turn_;
      turn_changed_.notify_all();
      if (status_.ok()) continue;
      reading.lock();
      read_all_ = true;
    }
  }

  absl::StatusOr<InOrder> Process(const SourceBatch& source, int64_t number) try {
    // Where such a model's batches end can change its values, so only the user may split the file.
    if (number > 0 && MayMixRows() && chosen_rows_ == 0) {
      return Invalid(source.DescribeStart(), ": the file is longer than one batch, and model ",
                     Quote(model_.schema().model),
                     " may mix a batch's rows, as a mean does; pass --batch-rows with at least the "
                     "file's rows, or with fewer if it may be split");
    }
    RowBatch batch{.first_row = source.first_row};
    FENC_ASSIGN_OR_RETURN(batch.columns, source.csv != nullptr ? RunCsv(*source.csv, batch.lines)
                                                               : RunParquet(source));
    FENC_ASSIGN_OR_RETURN(InOrder rest, take_(batch));
    return [this, names = NamesOf(batch.columns), start = source.DescribeStart(),
            rest = std::move(rest)] {
      if (turn_ == 0) names_ = names;
      if (names == names_) return rest();
      return Invalid(start, ": the outputs changed from ", names_.size(), " columns to ",
                     names.size(), "; use .npy files");
    };
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory; use a smaller batch");
  }

  absl::StatusOr<ArrowBatch> RunCsv(StoredRows& rows, std::vector<int64_t>& lines) const {
    FENC_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                          ReadBatch(rows, columns_.layout, SIZE_MAX, SIZE_MAX, lines));
    std::vector<TensorView> views(inputs.size());
    std::ranges::transform(inputs, views.begin(), &Tensor::view);
    const absl::StatusOr<std::vector<Tensor>> tensors =
        model_.Run({.inputs = views, .outputs = outputs_, .is_one_of_many = stream_.threads > 1});
    if (!tensors.ok() && lines.empty()) return tensors.status();
    if (!tensors.ok()) {
      return Annotate(tensors.status(), rows.path(), ": the batch of lines ", lines.front(), " to ",
                      lines.back());
    }
    frames::OutputCollector collector(outputs_, std::ssize(lines));
    FENC_RETURN_IF_ERROR(collector.Add(0, std::ssize(lines), *tensors));
    FENC_ASSIGN_OR_RETURN(const frames::OutputFrame outputs, std::move(collector).Finish());

    std::vector<DataType> types = stream_.kept_types;
    types.resize(stream_.keep.size(), DataType::kBytes);
    rows.Rewind();
    FENC_ASSIGN_OR_RETURN(const ArrowBatch kept, ReadLastColumns(rows, stream_.keep, types));
    return Join(kept, outputs);
  }

  absl::StatusOr<ArrowBatch> RunParquet(const SourceBatch& source) const {
    const size_t count = columns_.layout.columns.size();
    const frames::ReadRules rules{.rounds = stream_.options.rounds,
                                  .rounding_option = "--round",
                                  .first_row = source.first_row};
    const absl::StatusOr<std::vector<frames::Column>> inputs =
        FrameColumnsOf(source.parquet, count);
    const absl::StatusOr<frames::OutputFrame> outputs =
        inputs.ok() ? frames::Transform(model_, columns_.layout, *inputs, outputs_, rules)
                    : inputs.status();
    if (!outputs.ok()) return Annotate(outputs.status(), source.path);
    return Join(ColumnsFrom(source.parquet, count), *outputs);
  }

  const frames::RowModel& model_;
  const RowStream& stream_;
  const TakeBatch& take_;
  const InputColumns columns_;
  const std::vector<frames::PortSchema> outputs_;
  const int64_t chosen_rows_;

  std::mutex read_mutex_;
  RowSource source_;
  int64_t batches_read_ = 0;
  bool read_all_ = false;

  std::mutex write_mutex_;
  std::condition_variable turn_changed_;
  int64_t turn_ = 0;
  std::vector<std::string> names_;  // Of the first batch's columns.
  absl::Status status_;
};

}  // namespace

absl::Status StreamRows(const frames::RowModel& model, const RowStream& stream,
                        const TakeBatch& take) {
  FENC_ASSIGN_OR_RETURN(InputColumns columns,
                        ColumnsOfInputs(model.schema(), stream.options.columns));
  FENC_ASSIGN_OR_RETURN(std::vector<frames::PortSchema> outputs,
                        model.schema().Outputs(stream.outputs));
  return Streamer(model, stream, take, std::move(columns), std::move(outputs)).Run();
}

}  // namespace fenc::client

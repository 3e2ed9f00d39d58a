#include "frames/transform.h"

#include <algorithm>
#include <atomic>

#include "base/checked.h"
#include "frames/input_frame.h"

namespace fenc::frames {
namespace {

// A smaller block would not repay waking a thread.
constexpr int64_t kMinBlockCells = 1 << 14;
// The lookup kernels take this many rows at a time.
constexpr int64_t kRowGrain = 1024;

int64_t RowsPerBlock(const RowModel& model, int64_t rows, int64_t cells) {
  if (model.schema().row_wise != true) return std::max<int64_t>(rows, 1);
  const int64_t fair_share =
      std::max(CeilDiv(rows, model.threads()), CeilDiv(kMinBlockCells, cells));
  const int64_t block = std::min(fair_share, CeilDiv(model.block_cells(), cells));
  return block > kRowGrain ? RoundUp(block, kRowGrain) : block;
}

class Transformer {
 public:
  Transformer(const RowModel& model, const InputFrame& inputs, std::span<const PortSchema> outputs,
              const ReadRules& rules)
      : model_(model),
        inputs_(inputs),
        outputs_(outputs),
        rules_(rules),
        collector_(outputs, inputs.rows(), inputs.list_offsets()) {}

  absl::StatusOr<OutputFrame> Run(int64_t block_rows) && {
    const int64_t rows = inputs_.rows();
    // A frame with no rows still has its columns, which only a call can tell.
    std::vector<absl::Status> statuses(std::max<int64_t>(CeilDiv(rows, block_rows), 1));
    const auto threads =
        static_cast<int>(std::min<int64_t>(std::ssize(statuses), model_.threads()));
    is_one_of_many_ = statuses.size() > 1;
    std::atomic<int64_t> next = 0;
    std::atomic<bool> failed = false;
    model_.RunShares(threads, [&](Share) {
      for (int64_t i = 0; !failed && (i = next++) < std::ssize(statuses);) {
        statuses[i] = RunBlock(i * block_rows, std::min(block_rows, rows - i * block_rows));
        if (!statuses[i].ok()) failed = true;
      }
    });
    for (const absl::Status& status : statuses) FENC_RETURN_IF_ERROR(status);
    return std::move(collector_).Finish();
  }

 private:
  absl::StatusOr<std::vector<Tensor>> Call(const InputBlock& block) const {
    return model_.Run({block.tensors, outputs_, block.dictionaries, is_one_of_many_});
  }

  absl::Status Try(int64_t first, int64_t count) const {
    FENC_ASSIGN_OR_RETURN(const InputBlock block,
                          inputs_.Read(first, count, model_.takes_offsets()));
    return Call(block).status();
  }

  absl::Status RunBlock(int64_t first, int64_t count) {
    FENC_ASSIGN_OR_RETURN(const InputBlock block,
                          inputs_.Read(first, count, model_.takes_offsets()));
    const absl::StatusOr<std::vector<Tensor>> tensors = Call(block);
    if (tensors.ok()) return collector_.Add(first, count, *tensors);
    if (model_.schema().row_wise != true || count == 0) return tensors.status();
    // Long texts may take a block past a server's limit on a request.
    if (absl::IsResourceExhausted(tensors.status()) && count > 1) {
      FENC_RETURN_IF_ERROR(RunBlock(first, count / 2));
      return RunBlock(first + count / 2, count - count / 2);
    }
    return absl::IsInvalidArgument(tensors.status()) ? NameRow(tensors.status(), first, count)
                                                     : tensors.status();
  }

  // The engine knows positions in a call, and users know rows of their frame. Halving the block
  // finds the first row that fails alone.
  absl::Status NameRow(const absl::Status& failure, int64_t first, int64_t count) const {
    if (!Try(first, 0).ok()) return failure;
    while (count > 1) {
      const int64_t half = count / 2;
      const bool in_first_half = !Try(first, half).ok();
      first += in_first_half ? 0 : half;
      count = in_first_half ? half : count - half;
    }
    const absl::Status alone = Try(first, 1);
    return alone.ok() ? failure : Annotate(alone, "row ", rules_.first_row + first);
  }

  const RowModel& model_;
  const InputFrame& inputs_;
  const std::span<const PortSchema> outputs_;
  const ReadRules& rules_;
  OutputCollector collector_;
  bool is_one_of_many_ = false;
};

}  // namespace

int64_t CellsInRow(const InputLayout& layout, std::span<const PortSchema> outputs) {
  constexpr int64_t kAssumedWidth = 256;
  int64_t cells = std::ssize(layout.columns);
  for (const PortSchema& output : outputs) {
    const int64_t width = output.type.any_rank ? 1 : RowWidth(output.type.shape);
    cells += width > 0 ? width : kAssumedWidth;
  }
  return cells;
}

absl::StatusOr<OutputFrame> Transform(const RowModel& model, const InputLayout& layout,
                                      std::span<const Column> columns,
                                      std::span<const PortSchema> outputs, const ReadRules& rules) {
  FENC_ASSIGN_OR_RETURN(InputFrame inputs, InputFrame::Create(layout, columns, rules));
  int64_t cells = CellsInRow(layout, outputs);
  for (const Column& column : columns)
    cells += column.is_list() ? column.rows() / (column.height() + 1) : 0;
  const int64_t block_rows = RowsPerBlock(model, inputs.rows(), cells);
  const auto has_dictionary = [](const Column& column) {
    return column.rows() > 0 && column.chunks()[0]->dictionary != nullptr;
  };
  if (std::ranges::any_of(columns, has_dictionary)) {
    model.RunShares(inputs.rows() > block_rows ? static_cast<int>(columns.size()) : 1,
                    [&](Share share) {
                      const auto [begin, end] = share.Of(std::ssize(columns));
                      for (int64_t column = begin; column < end; ++column)
                        inputs.ReadDictionaries(column);
                    });
  }
  return Transformer(model, inputs, outputs, rules).Run(block_rows);
}

}  // namespace fenc::frames

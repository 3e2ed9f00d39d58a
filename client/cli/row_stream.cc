#include "client/cli/row_stream.h"

#include <algorithm>
#include <utility>

#include "client/cli/model_hints.h"
#include "client/cli/progress.h"
#include "client/csv/batch.h"
#include "client/csv/reader.h"
#include "client/internal/errors.h"

namespace fenc::client {
namespace {

// Both keep a request far below a server's usual limit, and the command's memory small.
constexpr size_t kBatchCells = size_t{1} << 18;
constexpr size_t kBatchBytes = size_t{16} << 20;
// For an output whose width only a reply will tell.
constexpr size_t kAssumedWidth = 256;

size_t ChooseBatchRows(const RowStream& stream, const InputColumns& columns) {
  for (const TensorSpec& input : columns.inputs) {
    if (input.shape[0] > 0) return input.shape[0];
  }
  if (stream.options.batch_rows > 0) return stream.options.batch_rows;
  size_t cells = columns.wanted.names.size();
  for (const TensorSpec& output : stream.outputs) {
    const size_t width = output.shape.empty() ? 0 : RowWidth(output.shape);
    cells += width > 0 ? width : kAssumedWidth;
  }
  return std::max<size_t>(1, kBatchCells / cells);
}

absl::StatusOr<std::vector<Tensor>> Call(PinnedModel& model, InferRequest& request,
                                         const std::string& path,
                                         const std::vector<int64_t>& lines) {
  const absl::StatusOr<InferResult> result = model.Infer(request);
  if (!result.ok() && lines.empty()) return result.status();
  if (!result.ok()) {
    return absl::Status(result.status().code(),
                        absl::StrFormat("%s: the batch of lines %d to %d: %s", path, lines.front(),
                                        lines.back(), result.status().message()));
  }
  std::vector<Tensor> outputs;
  for (const RequestedOutput& wanted : request.outputs) {
    FENC_TRY_ASSIGN(Tensor output, result->Output(wanted.name));
    outputs.push_back(std::move(output));
  }
  return outputs;
}

}  // namespace

absl::Status StreamRows(PinnedModel& model, const RowStream& stream,
                        const std::function<absl::Status(const RowBatch&)>& consume) {
  const ModelDescription& description = model.description();
  FENC_TRY_ASSIGN(InputColumns columns, ColumnsOfInputs(description, stream.options.columns));
  FENC_TRY_ASSIGN(const ModelHints hints, ModelHints::Read(description));
  hints.Complete(columns);
  FENC_TRY_ASSIGN(auto reader, CsvReader::Open(stream.path, columns.wanted, stream.options.csv));
  const size_t batch_rows = ChooseBatchRows(stream, columns);
  // Where such a model's batches end can change its values, so only the user may split the file.
  const auto fixes_rows = [](const TensorSpec& input) { return input.shape[0] > 0; };
  const bool rows_were_chosen =
      stream.options.batch_rows > 0 || std::ranges::any_of(columns.inputs, fixes_rows);
  const size_t batch_bytes =
      hints.may_mix_rows() && rows_were_chosen ? kMaxMessageBytes : kBatchBytes;
  InferRequest request;
  for (const TensorSpec& output : stream.outputs) request.outputs.push_back({output.name});

  std::vector<std::string> names;
  for (Progress progress("running");; progress.Update(reader)) {
    const bool first = reader.rows_read() == 0;
    RowBatch batch;
    FENC_TRY_ASSIGN(request.inputs,
                    ReadBatch(reader, columns, batch_rows, batch_bytes, batch.lines));
    if (batch.lines.empty() && !first) break;
    if (!first && hints.may_mix_rows() && !rows_were_chosen) {
      return Invalid(
          R"(%s: line %d: the file is longer than one batch, and model "%s" may mix a batch's )"
          "rows, as a mean does; pass --batch-rows with at least the file's rows, or with fewer if "
          "it may be split",
          stream.path, batch.lines.front(), description.name);
    }
    FENC_TRY_ASSIGN(const auto outputs, Call(model, request, stream.path, batch.lines));
    FENC_TRY_ASSIGN(batch.columns, ColumnsOfOutputs(outputs, batch.lines.size()));
    if (first) names = NamesOf(batch.columns);
    if (names != NamesOf(batch.columns)) {
      return Invalid("%s: line %d: the outputs changed from %d columns to %d; use .npy files",
                     stream.path, batch.lines.front(), names.size(), batch.columns.size());
    }
    FENC_TRY(consume(batch));
    if (batch.lines.empty()) break;
  }
  PrintNotes(reader);
  return absl::OkStatus();
}

}  // namespace fenc::client

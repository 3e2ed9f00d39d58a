#include "client/cli/row_stream.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_format.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/cli/model_hints.h"
#include "client/cli/progress.h"
#include "client/csv/batch.h"
#include "client/csv/reader.h"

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
    FENC_ASSIGN_OR_RETURN(Tensor output, result->Output(wanted.name));
    outputs.push_back(std::move(output));
  }
  return outputs;
}

}  // namespace

absl::Status StreamRows(PinnedModel& model, const RowStream& stream,
                        const std::function<absl::Status(const RowBatch&)>& consume) {
  const ModelDescription& description = model.description();
  FENC_ASSIGN_OR_RETURN(InputColumns columns, ColumnsOfInputs(description, stream.options.columns));
  FENC_ASSIGN_OR_RETURN(const ModelHints hints, ModelHints::Read(description));
  hints.Complete(columns);
  FENC_ASSIGN_OR_RETURN(auto reader,
                        CsvReader::Open(stream.path, columns.wanted, stream.options.csv));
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
    FENC_ASSIGN_OR_RETURN(request.inputs,
                          ReadBatch(reader, columns, batch_rows, batch_bytes, batch.lines));
    if (batch.lines.empty() && !first) break;
    if (!first && hints.may_mix_rows() && !rows_were_chosen) {
      return Invalid(stream.path, ": line ", batch.lines.front(),
                     ": the file is longer than one batch, and model ", Quote(description.name),
                     " may mix a batch's rows, as a mean does; pass --batch-rows with at least the "
                     "file's rows, or with fewer if it may be split");
    }
    FENC_ASSIGN_OR_RETURN(const auto outputs, Call(model, request, stream.path, batch.lines));
    FENC_ASSIGN_OR_RETURN(batch.columns, ColumnsOfOutputs(outputs, batch.lines.size()));
    if (first) names = NamesOf(batch.columns);
    if (names != NamesOf(batch.columns)) {
      return Invalid(stream.path, ": line ", batch.lines.front(), ": the outputs changed from ",
                     names.size(), " columns to ", batch.columns.size(), "; use .npy files");
    }
    FENC_RETURN_IF_ERROR(consume(batch));
    if (batch.lines.empty()) break;
  }
  PrintNotes(reader);
  return absl::OkStatus();
}

}  // namespace fenc::client

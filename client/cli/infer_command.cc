#include "client/cli/infer_command.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/staged_file.h"
#include "base/status.h"
#include "client/cli/file_binding.h"
#include "client/cli/infer_photos.h"
#include "client/cli/model_hints.h"
#include "client/cli/progress.h"
#include "client/files/file_format.h"
#include "client/files/photo_files.h"
#include "client/files/tensor_file.h"
#include "client/image/image_input.h"
#include "client/image/image_shape.h"
#include "client/rows/parquet.h"
#include "client/rows/pinned_model.h"
#include "client/rows/save_rows.h"

namespace fenc::client {
namespace {

// The outputs are checked first: that is cheap, and reading the inputs may not be.
absl::StatusOr<InferRequest> PrepareRequest(const InferArguments& arguments,
                                            const ModelHints& hints,
                                            const std::vector<FileBinding>& inputs,
                                            const std::vector<FileBinding>& outputs) {
  InferRequest request;
  for (const FileBinding& output : outputs) {
    absl::Status writable = CheckTensorFileWritable(output.path, output.tensor);
    if (!writable.ok()) return writable;
    request.outputs.push_back({.name = output.tensor.name});
  }
  for (const FileBinding& input : inputs) {
    const ImageOptions images = hints.ForInput(input.tensor.name, arguments.input_images);
    absl::StatusOr<Tensor> tensor = ReadTensorFile(input.path, input.tensor, {images, PrintNote});
    if (!tensor.ok()) return tensor.status();
    request.inputs.push_back(*std::move(tensor));
  }
  return request;
}

// The number of channels of each input that was read from an image file.
absl::StatusOr<std::vector<int64_t>> ChannelsSent(const InferRequest& request,
                                                  const std::vector<FileBinding>& inputs,
                                                  const ImageOptions& flags,
                                                  const ModelHints& hints) {
  std::vector<int64_t> channels;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (SendsPhotos(inputs[i].tensor, inputs[i].path)) continue;
    FENC_ASSIGN_OR_RETURN(const FileFormat format, FileFormatOf(inputs[i].path));
    if (format.read != ReadImageInput) continue;
    const TensorSpec& input = inputs[i].tensor;
    Notes already_shown;
    FENC_ASSIGN_OR_RETURN(
        const ImageLayout layout,
        ChooseLayout(input.shape, input.shape, hints.ForInput(input.name, flags), already_shown));
    channels.push_back(ToImageShape(request.inputs[i].shape(), layout).channels);
  }
  return channels;
}

// No file is replaced until all are written, so a full disk cannot mix old results with new.
absl::Status SaveOutputs(const InferResult& result, const std::vector<FileBinding>& outputs,
                         const ImageOptions& output_flags, const ImageOptions& input_flags,
                         const ModelHints& hints) {
  std::vector<StagedFile> files;
  for (const FileBinding& output : outputs) {
    const absl::StatusOr<Tensor> tensor = result.Output(output.tensor.name);
    if (!tensor.ok()) return tensor.status();
    const ImageOptions images = hints.ForOutput(output.tensor.name, output_flags, input_flags);
    absl::StatusOr<StagedFile> file =
        StageTensorFile(output.path, output.tensor, *tensor, {images, PrintNote});
    if (!file.ok()) return file.status();
    files.push_back(*std::move(file));
  }
  for (StagedFile& file : files) {
    if (absl::Status status = file.Commit(); !status.ok()) return status;
  }
  return absl::OkStatus();
}

bool HoldsRows(const std::string& path) { return IsCsv(path) || IsParquet(path); }

absl::Status InferRows(const PinnedModel& model, const InferArguments& arguments) {
  if (arguments.inputs.size() != 1 || FileFormatOf(arguments.inputs[0]).ok() ||
      arguments.outputs.size() != 1 || !HoldsRows(arguments.outputs[0])) {
    return Invalid(
        "CSV or Parquet goes from one file to one file; write --input rows.csv --output out.csv");
  }
  FENC_ASSIGN_OR_RETURN(const CsvBinding output,
                        BindCsv(model.description(), arguments.outputs[0]));
  return SaveRows(model, {arguments.inputs, arguments.rows, output.outputs}, output.path);
}

}  // namespace

absl::Status RunInfer(const Client& client, const InferArguments& arguments) {
  FENC_ASSIGN_OR_RETURN(const auto pinned,
                        PinnedModel::Open(client, arguments.model, arguments.across_updates));
  const PinnedModel& model = *pinned;
  if (std::ranges::any_of(arguments.inputs, HoldsRows) ||
      std::ranges::any_of(arguments.outputs, HoldsRows)) {
    return InferRows(model, arguments);
  }
  FENC_ASSIGN_OR_RETURN(const auto inputs, BindInputs(model.description(), arguments.inputs));
  FENC_ASSIGN_OR_RETURN(const auto outputs, BindOutputs(model.description(), arguments.outputs));
  std::error_code ignored;
  const bool is_folder = inputs.size() == 1 && SendsPhotos(inputs[0].tensor, inputs[0].path) &&
                         std::filesystem::is_directory(inputs[0].path, ignored);
  if (!arguments.rows.columns.empty() || (arguments.rows.batch_rows > 0 && !is_folder)) {
    return Invalid("--columns and --batch-rows are for CSV and Parquet files; leave them out");
  }
  if (is_folder) return InferPhotos(model, inputs[0], outputs, arguments.rows.batch_rows);
  FENC_ASSIGN_OR_RETURN(const ModelHints hints, ModelHints::Read(model.description()));

  FENC_ASSIGN_OR_RETURN(InferRequest request, PrepareRequest(arguments, hints, inputs, outputs));
  ImageOptions output_images = arguments.output_images;
  FENC_ASSIGN_OR_RETURN(output_images.channels_sent,
                        ChannelsSent(request, inputs, arguments.input_images, hints));
  FENC_ASSIGN_OR_RETURN(const InferResult result, model.Infer(request));
  return SaveOutputs(result, outputs, output_images, arguments.input_images, hints);
}

}  // namespace fenc::client

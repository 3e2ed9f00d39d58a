#include "client/cli/infer_photos.h"

#include <algorithm>
#include <deque>
#include <future>
#include <iostream>

#include <absl/strings/match.h>

#include "base/quote.h"
#include "base/staged_file.h"
#include "base/status.h"
#include "client/cli/progress.h"
#include "client/files/npy.h"
#include "client/files/photo_files.h"

namespace fenc::client {
namespace {

using Paths = std::span<const std::string>;

constexpr int64_t kUsualBatch = 32;
constexpr size_t kCallsInFlight = 4;

// A .npy file that grows by a batch at a time.
class Stack {
 public:
  Stack(const FileBinding& output, StagedFile file, int64_t rows)
      : name_(output.tensor.name), file_(std::move(file)), rows_(rows) {}

  // With `has_rows` false, the tensor is itself one row.
  absl::Status Append(const InferResult& result, int64_t rows, bool has_rows) {
    FENC_ASSIGN_OR_RETURN(const Tensor tensor, result.Output(name_));
    Shape shape(tensor.shape().begin(), tensor.shape().end());
    if (!has_rows) shape.insert(shape.begin(), 1);
    if (shape.empty() || shape[0] != rows) {
      return Invalid("output ", Quote(name_), " is ", FormatShape(shape),
                     ", with no row for each file");
    }
    shape[0] = rows_;
    if (shape_.empty()) {
      FENC_ASSIGN_OR_RETURN(const std::string header, EncodeNpyHeader(tensor.datatype(), shape));
      FENC_RETURN_IF_ERROR(file_.Append(header));
      shape_ = shape;
    }
    if (shape == shape_) return file_.Append(tensor.raw());
    return Invalid("output ", Quote(name_), " would be ", FormatShape(shape),
                   ", but for earlier files ", FormatShape(shape_),
                   "; one array needs a model that gives one size");
  }

  StagedFile& file() { return file_; }

 private:
  std::string name_;
  StagedFile file_;
  int64_t rows_;
  Shape shape_;
};

class Sender {
 public:
  Sender(const PinnedModel& model, const TensorSpec& input, const std::vector<FileBinding>& outputs)
      : model_(model), input_(input), outputs_(outputs) {}

  // Gives the replies in order, each with its number of files. A batch that is past one of the
  // server's limits, or has a bad file, is halved; the latter until the file can be named.
  absl::StatusOr<std::vector<std::pair<InferResult, int64_t>>> Send(Paths paths) const {
    InferRequest request;
    FENC_ASSIGN_OR_RETURN(Tensor files, ReadPhotos(input_, paths));
    request.inputs.push_back(std::move(files));
    for (const FileBinding& output : outputs_) request.outputs.push_back({output.tensor.name});
    absl::StatusOr<InferResult> result = model_.Infer(request);
    if (result.ok()) return std::vector{std::pair(*std::move(result), std::ssize(paths))};
    if (paths.size() == 1) return Annotate(result.status(), Printable(paths[0]));
    const bool is_too_large = absl::IsResourceExhausted(result.status());
    if (!is_too_large && !absl::IsInvalidArgument(result.status())) return result.status();
    FENC_ASSIGN_OR_RETURN(auto replies, Send(paths.first(paths.size() / 2)));
    FENC_ASSIGN_OR_RETURN(const auto later, Send(paths.subspan(paths.size() / 2)));
    if (model_.schema().row_wise != true) return result.status();
    replies.insert(replies.end(), later.begin(), later.end());
    return replies;
  }

 private:
  const PinnedModel& model_;
  const TensorSpec& input_;
  const std::vector<FileBinding>& outputs_;
};

}  // namespace

absl::Status InferPhotos(const PinnedModel& model, const FileBinding& folder,
                         const std::vector<FileBinding>& outputs, int64_t batch_files) {
  Notes notes;
  const absl::StatusOr<std::vector<std::string>> paths = ListPhotos(folder.path, notes);
  if (!paths.ok()) return Annotate(paths.status(), folder.path);
  for (const std::string& note : notes) PrintNote(absl::StrCat(folder.path, ": ", note));
  const int64_t count = std::ssize(*paths);
  const bool takes_lists = folder.tensor.datatype == DataType::kBytes;
  // Where the batches end could change the values of a model that is not row-wise.
  const int64_t usual = model.schema().row_wise == true ? kUsualBatch : count;
  const int64_t batch = !takes_lists ? 1 : batch_files > 0 ? batch_files : usual;

  std::vector<Stack> stacks;
  for (const FileBinding& output : outputs) {
    if (!absl::EndsWithIgnoreCase(output.path, ".npy"))
      return Invalid(output.path, ": a folder's results go to a .npy file");
    absl::StatusOr<StagedFile> file = StagedFile::Create(output.path);
    if (!file.ok()) return Annotate(file.status(), output.path);
    stacks.emplace_back(output, *std::move(file), count);
  }

  const Sender sender(model, folder.tensor, outputs);
  std::deque<std::future<decltype(sender.Send({}))>> calls;
  Progress progress("inferring");
  for (int64_t sent = 0, saved = 0; saved < count; calls.pop_front()) {
    for (; sent < count && calls.size() < kCallsInFlight; sent += batch) {
      const Paths some = Paths(*paths).subspan(sent, std::min(batch, count - sent));
      calls.push_back(std::async(std::launch::async, &Sender::Send, &sender, some));
    }
    FENC_ASSIGN_OR_RETURN(const auto replies, calls.front().get());
    for (const auto& [result, files] : replies) {
      for (Stack& stack : stacks) {
        FENC_RETURN_IF_ERROR(
            Annotate(stack.Append(result, files, takes_lists), Printable((*paths)[saved])));
      }
      saved += files;
    }
    progress.Update(folder.path, saved, static_cast<double>(saved) / static_cast<double>(count));
  }
  for (Stack& stack : stacks) FENC_RETURN_IF_ERROR(stack.file().Sync());
  for (Stack& stack : stacks) FENC_RETURN_IF_ERROR(stack.file().Commit());
  for (const std::string& path : *paths) std::cout << Printable(path) << '\n';
  return absl::OkStatus();
}

}  // namespace fenc::client

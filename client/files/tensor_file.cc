#include "client/files/tensor_file.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "client/files/file_format.h"
#include "client/files/photo_files.h"

namespace fenc::client {
namespace {

absl::Status InFile(const std::string& path, const absl::Status& error) {
  return {error.code(), absl::StrCat(path, ": ", error.message())};
}

void Report(const std::string& path, const Notes& notes, const TensorFileOptions& options) {
  for (const std::string& note : notes) options.on_note(absl::StrCat(path, ": ", note));
}

}  // namespace

absl::StatusOr<Tensor> ReadTensorFile(const std::string& path, const TensorSpec& input,
                                      const TensorFileOptions& options) {
  Notes notes;
  if (SendsPhotos(input, path)) {
    const absl::StatusOr<std::vector<std::string>> photos = ListPhotos(path, notes);
    Report(path, notes, options);
    return photos.ok() ? ReadPhotos(input, *photos) : InFile(path, photos.status());
  }
  const absl::StatusOr<FileFormat> format = FileFormatOf(path);
  if (!format.ok()) return InFile(path, format.status());

  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error) && !error) {
    return InFile(path, Invalid("cannot read: not a regular file"));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) return InFile(path, absl::ErrnoToStatus(errno, "cannot read"));

  absl::StatusOr<Tensor> tensor = format->read(file, input, options.image, notes);
  if (!tensor.ok()) return InFile(path, tensor.status());
  Report(path, notes, options);
  return tensor;
}

absl::Status CheckTensorFileWritable(const std::string& path, const TensorSpec& output) {
  const absl::StatusOr<FileFormat> format = FileFormatOf(path);
  if (!format.ok()) return InFile(path, format.status());
  if (absl::Status status = format->check(output); !status.ok()) return InFile(path, status);
  return StagedFile::Write(path, "").status();
}

absl::StatusOr<StagedFile> StageTensorFile(const std::string& path, const TensorSpec& output,
                                           const Tensor& tensor, const TensorFileOptions& options) {
  const absl::StatusOr<FileFormat> format = FileFormatOf(path);
  if (!format.ok()) return InFile(path, format.status());
  Notes notes;
  const absl::StatusOr<std::string> contents =
      format->encode(tensor, output.shape, options.image, notes);
  if (!contents.ok()) return InFile(path, contents.status());
  Report(path, notes, options);
  return StagedFile::Write(path, *contents);
}

}  // namespace fenc::client

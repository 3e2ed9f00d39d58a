#include "client/files/photo_files.h"

#include <algorithm>
#include <filesystem>

#include <absl/strings/match.h>

#include "base/open_file.h"
#include "base/quote.h"
#include "base/status.h"
#include "client/infer.h"

namespace fenc::client {
namespace {

namespace fs = std::filesystem;

bool IsPhoto(const std::string& path) {
  constexpr const char* kExtensions[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp"};
  return std::ranges::any_of(kExtensions,
                             [&](const char* end) { return absl::EndsWithIgnoreCase(path, end); });
}

absl::StatusOr<std::string> ReadWhole(const std::string& path, size_t most) {
  FENC_ASSIGN_OR_RETURN(const OpenFile file, OpenFile::Open(path));
  if (std::cmp_greater(file.size(), most))
    return Invalid("with it, the files are over the protocol's 2 GiB for a request");
  std::string bytes(file.size(), '\0');
  FENC_RETURN_IF_ERROR(file.Read(0, file.size(), bytes.data(), [](std::string_view) {}));
  return bytes;
}

}  // namespace

bool SendsPhotos(const TensorSpec& input, const std::string& path) {
  std::error_code ignored;
  return input.shape.size() == 1 &&
         (input.datatype == DataType::kBytes || input.datatype == DataType::kUint8) &&
         (IsPhoto(path) || fs::is_directory(path, ignored));
}

absl::StatusOr<std::vector<std::string>> ListPhotos(const std::string& path, Notes& notes) try {
  if (!fs::is_directory(path)) return std::vector{path};
  std::vector<std::string> photos;
  std::vector<std::string> others;
  for (fs::recursive_directory_iterator next(path), end; next != end; ++next) {
    const std::string name = next->path();
    if (next->path().filename().string().starts_with('.')) {
      next.disable_recursion_pending();
    } else if (!next->is_directory() || next->is_symlink()) {
      (IsPhoto(name) ? photos : others).push_back(name);
    }
  }
  if (photos.empty()) return Invalid("it has no .jpg, .png or .webp file");
  if (!others.empty()) {
    notes.push_back(absl::StrCat("left out what is no .jpg, .png or .webp file: ", others.size(),
                                 ", such as ", Quote(std::ranges::min(others))));
  }
  std::ranges::sort(photos);
  return photos;
} catch (const fs::filesystem_error& error) {
  return Invalid("cannot read all of it: ", error.code().message());
}

absl::StatusOr<Tensor> ReadPhotos(const TensorSpec& input, std::span<const std::string> paths) {
  if (input.datatype != DataType::kBytes && paths.size() != 1)
    return Invalid("input ", Quote(input.name), " takes one file, not ", paths.size());
  std::vector<std::string> files;
  size_t room = kMaxMessageBytes;
  for (const std::string& path : paths) {
    absl::StatusOr<std::string> file = ReadWhole(path, room);
    if (!file.ok()) return Annotate(file.status(), Printable(path));
    room -= files.emplace_back(*std::move(file)).size();
  }
  if (input.datatype == DataType::kBytes)
    return Tensor::FromStrings(input.name, {std::ssize(files)}, files);
  const int64_t size = std::ssize(files[0]);
  return Tensor::FromRaw(input.name, input.datatype, {size}, std::move(files[0]));
}

}  // namespace fenc::client

#include "engine/onnx/checksums.h"

#include <algorithm>

#include "base/open_file.h"
#include "base/quote.h"
#include "base/status.h"
#include "engine/onnx/digest.h"

namespace fenc {
namespace {

absl::StatusOr<std::string> Sha1OfRange(const OpenFile& open, int64_t offset, int64_t length) {
  Sha1 sha1;
  FENC_RETURN_IF_ERROR(
      open.Read(offset, length, nullptr, [&](std::string_view piece) { sha1.Add(piece); }));
  return sha1.Finish();
}

}  // namespace

absl::StatusOr<std::string> Sha1OfFile(const std::filesystem::path& path) {
  FENC_ASSIGN_OR_RETURN(const OpenFile open, OpenFile::Open(path));
  return Sha1OfRange(open, 0, open.size());
}

absl::Status VerifyChecksums(const ModelFiles& files) {
  for (const auto& [path, file] : files.files()) {
    if (std::ranges::all_of(file.ranges, &std::string::empty, &DataRange::checksum)) continue;
    FENC_ASSIGN_OR_RETURN(const OpenFile open, OpenFile::Open(path));
    FENC_ASSIGN_OR_RETURN(const std::string whole, Sha1OfRange(open, 0, open.size()));
    for (const DataRange& range : file.ranges) {
      if (range.checksum.empty() || range.checksum == whole) continue;
      // ONNX defines it as the file's digest, but the tensor's own proves as much.
      FENC_ASSIGN_OR_RETURN(const std::string own, Sha1OfRange(open, range.offset, range.length));
      if (range.checksum == own) continue;
      return Invalid(Quote(path.filename().string()), " has the SHA-1 ", whole,
                     ", but the model's checksum is ", range.checksum,
                     "; copy the model and its data again");
    }
  }
  return absl::OkStatus();
}

}  // namespace fenc

#include "server/onnx/model_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <absl/cleanup/cleanup.h>
#include <absl/time/time.h>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;

absl::Status CannotRead(const fs::path& file, const std::string& reason) {
  return Invalid("cannot read ", Quote(file.filename().string()), ": ", reason);
}

std::string LastError() { return std::generic_category().message(errno); }

absl::StatusOr<int64_t> SizeOfFile(const fs::path& file) {
  struct stat facts{};
  if (stat(file.c_str(), &facts) != 0) return CannotRead(file, LastError());
  if (!S_ISREG(facts.st_mode)) return CannotRead(file, "it is not a regular file");
  return facts.st_size;
}

absl::StatusOr<HostBuffer> ReadRange(const fs::path& file, int64_t offset, int64_t length) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return CannotRead(file, LastError());
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  FENC_ASSIGN_OR_RETURN(HostBuffer buffer, HostBuffer::Allocate(length));
  for (int64_t done = 0; done < length;) {
    const ssize_t got = pread(descriptor, buffer.data() + done, length - done, offset + done);
    if (got <= 0) return CannotRead(file, got < 0 ? LastError() : "it shrank while being read");
    done += got;
  }
  return buffer;
}

}  // namespace

absl::StatusOr<HostBuffer> ModelFiles::ReadWhole(const fs::path& file, int64_t most_bytes) {
  Exists(file);
  FENC_ASSIGN_OR_RETURN(const int64_t size, SizeOfFile(file));
  if (size > most_bytes) {
    return CannotRead(file, absl::StrCat("it has ", size, " bytes; the limit is ", most_bytes));
  }
  FENC_RETURN_IF_ERROR(Count(2 * size));  // It is held while it is parsed.
  return ReadRange(file, 0, size);
}

absl::StatusOr<HostBuffer> ModelFiles::ReadInside(const fs::path& folder,
                                                  const std::string& location, int64_t offset,
                                                  int64_t length) {
  Exists(folder / location);
  std::error_code error;
  const fs::path root = fs::weakly_canonical(folder, error);
  const fs::path file = fs::weakly_canonical(folder / location, error);
  if (error) return CannotRead(location, error.message());
  if (std::ranges::mismatch(root, file).in1 != root.end()) {
    return Invalid("external data ", Quote(location), " lies outside the model's folder");
  }
  FENC_ASSIGN_OR_RETURN(const int64_t size, SizeOfFile(file));
  if (offset > size || length > size - offset) {
    return CannotRead(file, absl::StrCat("it is truncated: it has ", size, " bytes, and ", length,
                                         " are needed from offset ", offset));
  }
  FENC_RETURN_IF_ERROR(Count(length));
  return ReadRange(file, offset, length);
}

bool ModelFiles::Exists(const fs::path& file) {
  std::error_code ignored;
  return stamps_.try_emplace(file, StampOf(file)).first->second || fs::is_symlink(file, ignored);
}

bool ModelFiles::Changed() const {
  return std::ranges::any_of(stamps_,
                             [](const auto& seen) { return StampOf(seen.first) != seen.second; });
}

std::chrono::system_clock::time_point ModelFiles::LastChange() const {
  std::chrono::system_clock::time_point last;
  for (const auto& [file, stamp] : stamps_) last = std::max(last, stamp.value_or(Stamp{}).changed);
  return last;
}

absl::Status ModelFiles::Count(int64_t bytes) {
  bytes_ += bytes;
  return admit_ ? admit_(bytes_) : absl::OkStatus();
}

// The change time also moves when a copy preserves the modification time, or permissions are fixed.
std::optional<ModelFiles::Stamp> ModelFiles::StampOf(const fs::path& file) {
  struct stat facts{};
  if (stat(file.c_str(), &facts) != 0) return std::nullopt;
  return Stamp{facts.st_dev, facts.st_ino, facts.st_size,
               std::chrono::system_clock::time_point(
                   absl::ToChronoNanoseconds(absl::DurationFromTimespec(facts.st_ctim)))};
}

}  // namespace fenc

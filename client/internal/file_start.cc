#include "client/internal/file_start.h"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include <absl/cleanup/cleanup.h>

#include "base/status.h"

namespace fenc::client::internal {

absl::StatusOr<std::string> ReadFileStart(const std::string& file, std::string_view description) {
  constexpr size_t kMaxBytes = 1 << 20;
  const auto failure = [description] {
    return Invalid("cannot read ", description, ": ", std::generic_category().message(errno));
  };
  std::FILE* stream = std::fopen(file.c_str(), "rbe");
  if (stream == nullptr) return failure();
  const absl::Cleanup close = [stream] { std::fclose(stream); };

  std::string text;
  std::array<char, 4096> block{};
  while (text.size() < kMaxBytes && std::feof(stream) == 0) {
    const size_t count = std::fread(block.data(), 1, block.size(), stream);
    if (std::ferror(stream) != 0) return failure();
    text.append(block.data(), count);
  }
  return text;
}

bool IsRegularFile(const std::string& file) {
  struct stat info{};
  return stat(file.c_str(), &info) == 0 && S_ISREG(info.st_mode);
}

}  // namespace fenc::client::internal

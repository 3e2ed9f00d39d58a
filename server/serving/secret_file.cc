#include "server/serving/secret_file.h"

#include "base/open_file.h"
#include "base/status.h"

namespace fenc {

absl::StatusOr<SecretFile> ReadSecretFile(const char* flag, const std::filesystem::path& file) {
  constexpr int64_t kMaxBytes = 1 << 20;
  const absl::StatusOr<OpenFile> open = OpenFile::Open(file);
  if (!open.ok()) return Annotate(open.status(), flag);
  if (open->size() > kMaxBytes)
    return Invalid(flag, ": it has ", open->size(), " bytes; the limit is ", kMaxBytes);
  SecretFile secret{.has_writer = open->HasWriter()};
  const absl::Status read =
      open->Read(0, open->size(), nullptr, [&](std::string_view piece) { secret.text += piece; });
  if (!read.ok()) return Annotate(read, flag);
  // A writer may have finished between the opening and the question.
  std::error_code error;
  secret.has_writer |= std::filesystem::file_size(file, error) != secret.text.size();
  return secret;
}

}  // namespace fenc

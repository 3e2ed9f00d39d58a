// Reads a file of tokens, certificates or keys, which someone may be rewriting.
#pragma once

#include <filesystem>
#include <string>

#include <absl/status/statusor.h>

namespace fenc {

struct SecretFile {
  std::string text;
  bool has_writer = false;  // Some process has it open for writing, so more may follow.
};

// An error begins with the flag.
absl::StatusOr<SecretFile> ReadSecretFile(const char* flag, const std::filesystem::path& file);

}  // namespace fenc

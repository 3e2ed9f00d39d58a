// A table's keys or values: in memory while small, then streamed to an external data file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "base/data_type.h"
#include "base/staged_file.h"
#include "engine/onnx/digest.h"

namespace fenc::client {

class StoredColumn {
 public:
  // Its file waits in `folder`, unseen, until MoveTo.
  StoredColumn(DataType type, std::string folder) : type_(type), folder_(std::move(folder)) {}

  absl::Status Append(std::string_view element);  // A vector counts as one.

  // Writes out what is still in memory, if there is a file.
  absl::Status Finish();

  // Gives the finished file its name, in a folder on the same file system.
  absl::Status MoveTo(const std::string& folder);

  DataType type() const { return type_; }
  int64_t size() const { return size_; }

  // After Finish, the elements are in just one of these. ONNX cannot store text externally.
  std::vector<std::string>& strings() { return strings_; }
  std::string& raw() { return raw_; }
  const std::string& file_name() const { return file_name_; }

  bool is_external() const { return !file_name_.empty(); }
  // The SHA-1 digest of the finished file, which ONNX calls its checksum.
  const std::string& checksum() const { return checksum_; }

 private:
  absl::Status Spill();

  DataType type_;
  std::string folder_;
  int64_t size_ = 0;
  std::vector<std::string> strings_;
  std::string raw_;
  std::optional<StagedFile> file_;
  std::string file_name_;
  std::string path_;  // Where the file is, or will be once it is committed.
  Sha1 sha1_;
  std::string checksum_;
};

}  // namespace fenc::client

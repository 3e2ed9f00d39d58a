#include "client/table/stored_column.h"

#include <cerrno>
#include <cstdio>

#include "base/status.h"
#include "engine/repository/scan.h"
#include "engine/updates/stored_model.h"

namespace fenc::client {
namespace {

constexpr size_t kMaxInlineBytes = size_t{1} << 20;

}  // namespace

absl::Status StoredColumn::Append(std::string_view element) {
  ++size_;
  if (type_ == DataType::kBytes) {
    strings_.emplace_back(element);
    return absl::OkStatus();
  }
  raw_ += element;
  return raw_.size() > kMaxInlineBytes ? Spill() : absl::OkStatus();
}

absl::Status StoredColumn::Finish() {
  if (!file_) return absl::OkStatus();
  FENC_RETURN_IF_ERROR(Spill());
  checksum_ = sha1_.Finish();
  return file_->Sync();
}

absl::Status StoredColumn::MoveTo(const std::string& folder) {
  if (file_) FENC_RETURN_IF_ERROR(file_->Commit());
  file_.reset();
  const std::string target = folder + "/" + file_name_;
  if (std::rename(path_.c_str(), target.c_str()) != 0) {
    absl::Status status = absl::ErrnoToStatus(errno, target + ": cannot write");
    std::remove(path_.c_str());
    return status;
  }
  path_ = target;
  return absl::OkStatus();
}

absl::Status StoredColumn::Spill() {
  if (!file_) {
    // A fresh name leaves the old model's data alone until the new model has replaced it.
    file_name_ = NewTableDataName(kModelFile);
    path_ = folder_ + "/." + file_name_;
    FENC_ASSIGN_OR_RETURN(StagedFile file, StagedFile::Create(path_));
    file_.emplace(std::move(file));
  }
  sha1_.Add(raw_);
  FENC_RETURN_IF_ERROR(file_->Append(raw_));
  raw_.clear();
  return absl::OkStatus();
}

}  // namespace fenc::client

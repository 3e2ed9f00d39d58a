#include "client/table/stored_column.h"

#include <random>

#include "client/internal/errors.h"

namespace fenc::client {
namespace {

constexpr size_t kMaxInlineBytes = size_t{1} << 20;
constexpr char kPrefix[] = "fenc-table-";
constexpr char kSuffix[] = ".bin";

}  // namespace

bool StoredColumn::IsDataFile(const std::string& name) {
  return name.starts_with(kPrefix) && name.ends_with(kSuffix);
}

absl::Status StoredColumn::Append(const std::string& element) {
  ++size_;
  if (type_ == DataType::kBytes) {
    strings_.push_back(element);
    return absl::OkStatus();
  }
  raw_ += element;
  return raw_.size() > kMaxInlineBytes ? Spill() : absl::OkStatus();
}

absl::Status StoredColumn::Sync() {
  if (!file_) return absl::OkStatus();
  FENC_TRY(Spill());
  return file_->Sync();
}

absl::Status StoredColumn::Spill() {
  if (!file_) {
    // A fresh name leaves the old model's data alone until the new model has replaced it.
    std::random_device random;
    file_name_ = absl::StrFormat("%s%08x%08x%s", kPrefix, random(), random(), kSuffix);
    FENC_TRY_ASSIGN(StagedFile file, StagedFile::Create(folder_ + "/" + file_name_));
    file_.emplace(std::move(file));
  }
  FENC_TRY(file_->Append(raw_));
  raw_.clear();
  return absl::OkStatus();
}

}  // namespace fenc::client

#include "client/table/stored_column.h"

#include <cerrno>
#include <cstdio>
#include <random>

#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>
#include <openssl/evp.h>

#include "base/status.h"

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

absl::Status StoredColumn::Finish() {
  if (!file_) return absl::OkStatus();
  FENC_RETURN_IF_ERROR(Spill());
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_DigestFinal(sha1_.get(), digest, &size);
  checksum_ = absl::BytesToHexString({reinterpret_cast<const char*>(digest), size});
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
    std::random_device random;
    file_name_ = absl::StrFormat("%s%08x%08x%s", kPrefix, random(), random(), kSuffix);
    path_ = folder_ + "/." + file_name_;
    FENC_ASSIGN_OR_RETURN(StagedFile file, StagedFile::Create(path_));
    file_.emplace(std::move(file));
    sha1_.reset(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    if (sha1_ == nullptr || EVP_DigestInit(sha1_.get(), EVP_sha1()) != 1)
      return absl::InternalError("OpenSSL cannot compute SHA-1");
  }
  EVP_DigestUpdate(sha1_.get(), raw_.data(), raw_.size());
  FENC_RETURN_IF_ERROR(file_->Append(raw_));
  raw_.clear();
  return absl::OkStatus();
}

}  // namespace fenc::client

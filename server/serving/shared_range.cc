#include "server/serving/shared_range.h"

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

constexpr const char* kRegion = "shared_memory_region";
constexpr const char* kSize = "shared_memory_byte_size";
constexpr const char* kOffset = "shared_memory_offset";

absl::StatusOr<int64_t> ReadCount(const Parameters& parameters, const char* name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return 0;
  if (!found->second.has_int64_param() || found->second.int64_param() < 0)
    return Invalid(name, " must be an int64, 0 or more");
  return found->second.int64_param();
}

}  // namespace

absl::StatusOr<std::optional<SharedRange>> SharedRange::Of(const Parameters& parameters,
                                                           const Regions& regions) {
  if (parameters.empty()) return std::nullopt;
  const auto name = parameters.find(kRegion);
  if (name == parameters.end()) {
    if (!parameters.contains(kSize) && !parameters.contains(kOffset)) return std::nullopt;
    return Invalid("it has a size or an offset in shared memory, but no ", kRegion);
  }
  if (!name->second.has_string_param()) return Invalid(kRegion, " must be a string");
  FENC_ASSIGN_OR_RETURN(auto region, regions.Find(name->second.string_param()));
  if (!parameters.contains(kSize)) return Invalid("it has a ", kRegion, " but no ", kSize);
  FENC_ASSIGN_OR_RETURN(const int64_t size, ReadCount(parameters, kSize));
  FENC_ASSIGN_OR_RETURN(const int64_t offset, ReadCount(parameters, kOffset));
  if (offset > region->size || size > region->size - offset) {
    return Invalid(size, " bytes at offset ", offset, " do not fit in region ",
                   Quote(name->second.string_param()), ", which has ", region->size);
  }
  SharedRange range(name->second.string_param(), std::move(region), offset, size);
  FENC_RETURN_IF_ERROR(range.CheckIntact());
  return range;
}

// One object may be registered twice, and then has two addresses.
bool SharedRange::Overlaps(const SharedRange& other) const {
  const auto place = [](const SharedRange& range) {
    const Region& region = *range.region_;
    return region.key.empty() ? reinterpret_cast<intptr_t>(range.data())
                              : region.offset + range.offset_;
  };
  return size_ > 0 && other.size_ > 0 && region_->inode == other.region_->inode &&
         place(*this) < place(other) + other.size_ && place(other) < place(*this) + size_;
}

absl::Status SharedRange::CheckIntact() const {
  absl::Status status = region_->CheckIntact();
  if (status.ok() && memory_ != region_->CurrentMemory())
    status = Invalid("its object was shrunk during the request");
  return status.ok() ? status : Annotate(status, "region ", Quote(name_));
}

std::optional<InPlace> SharedRange::InPlaceFor(DataType type) const {
  if (type == DataType::kBytes || reinterpret_cast<uintptr_t>(data()) % SizeOf(type) != 0)
    return std::nullopt;
  return InPlace{data(), memory_};
}

absl::StatusOr<HostBuffer> SharedRange::Read() const {
  FENC_ASSIGN_OR_RETURN(HostBuffer copy, HostBuffer::Allocate(size_));
  FENC_RETURN_IF_ERROR(region_->backend->Copy(copy.data(), data(), size_));
  return copy;
}

absl::Status SharedRange::CheckRoomFor(int64_t bytes) const {
  if (bytes <= size_) return absl::OkStatus();
  return Invalid("it needs ", bytes, " bytes, but its ", kSize, " is ", size_);
}

absl::Status SharedRange::Write(const HostBuffer& data) const {
  FENC_RETURN_IF_ERROR(CheckRoomFor(data.size()));
  return region_->backend->Copy(this->data(), data.data(), data.size());
}

void SharedRange::Describe(int64_t written, Parameters& parameters) const {
  parameters[kRegion].set_string_param(name_);
  parameters[kOffset].set_int64_param(offset_);
  parameters[kSize].set_int64_param(written);
}

}  // namespace fenc

#include "server/serving/shared_range.h"

#include "base/quote.h"
#include "base/status.h"

namespace fenc {

absl::StatusOr<SharedRange> SharedRange::Of(const Regions& regions, const std::string& name,
                                            int64_t offset, int64_t size) {
  FENC_ASSIGN_OR_RETURN(auto region, regions.Find(name));
  if (offset > region->size || size > region->size - offset) {
    return Invalid(size, " bytes at offset ", offset, " do not fit in region ", Quote(name),
                   ", which has ", region->size);
  }
  SharedRange range(name, std::move(region), offset, size);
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
  return Invalid("it needs ", bytes, " bytes, but its shared_memory_byte_size is ", size_);
}

absl::Status SharedRange::Write(const HostBuffer& data) const {
  FENC_RETURN_IF_ERROR(CheckRoomFor(data.size()));
  return region_->backend->Copy(this->data(), data.data(), data.size());
}

}  // namespace fenc

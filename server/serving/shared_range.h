// The part of a region that one tensor of a request names.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "server/batching/request.h"
#include "server/serving/regions.h"

namespace fenc {

class SharedRange {
 public:
  // Neither number may be negative.
  static absl::StatusOr<SharedRange> Of(const Regions& regions, const std::string& name,
                                        int64_t offset, int64_t size);

  const std::string& region_name() const { return name_; }
  int64_t offset() const { return offset_; }
  int64_t size() const { return size_; }
  bool Overlaps(const SharedRange& other) const;
  absl::Status CheckIntact() const;

  // Nothing unless steps can use it as it is. A string's length must not change once it is checked,
  // and a GPU cannot survive a misaligned access.
  std::optional<InPlace> InPlaceFor(DataType type) const;

  absl::StatusOr<HostBuffer> Read() const;
  absl::Status CheckRoomFor(int64_t bytes) const;
  absl::Status Write(const HostBuffer& data) const;

 private:
  SharedRange(std::string name, std::shared_ptr<const Region> region, int64_t offset, int64_t size)
      : name_(std::move(name)),
        region_(std::move(region)),
        offset_(offset),
        size_(size),
        memory_(region_->CurrentMemory()) {}

  std::byte* data() const { return region_->data + offset_; }

  std::string name_;
  std::shared_ptr<const Region> region_;
  int64_t offset_;
  int64_t size_;
  Memory memory_;  // When the request arrived.
};

}  // namespace fenc

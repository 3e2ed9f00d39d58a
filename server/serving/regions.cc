#include "server/serving/regions.h"

#include <vector>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

constexpr size_t kLongestName = 1024;
// Each may have a second mapping, for its TruncationMarker.
constexpr size_t kMaxRegions = BusErrorGuard::kMaxMappings / 2;

absl::Status NoSuchRegion(const std::string& name) {
  return absl::NotFoundError(
      absl::StrCat("no shared-memory region ", Quote(name), " is registered"));
}

}  // namespace

absl::Status Regions::CheckAllowed() const {
  return options_.allowed ? absl::OkStatus()
                          : Unsupported("shared memory needs --allow-shared-memory");
}

absl::Status Regions::CheckRoom(const std::string& name, uint64_t size) const {
  if (name.empty() || name.size() > kLongestName)
    return Invalid("its name must have 1 to ", kLongestName, " bytes");
  if (size == 0 || size > INT64_MAX)
    return Invalid("byte_size is ", size, ", which is out of range");
  const std::shared_lock lock(mutex_);
  if (entries_.contains(name)) return absl::AlreadyExistsError("it is registered already");
  if (entries_.size() >= kMaxRegions) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the limit of ", kMaxRegions, " regions is reached"));
  }
  if (static_cast<int64_t>(size) > options_.max_bytes - bytes_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it has ", size, " bytes and other regions have ", bytes_,
                     "; --max-shared-memory-bytes is ", options_.max_bytes));
  }
  return absl::OkStatus();
}

absl::Status Regions::Register(const std::string& name, uint64_t size,
                               absl::FunctionRef<absl::StatusOr<std::unique_ptr<Region>>()> open) {
  FENC_RETURN_IF_ERROR(CheckAllowed());
  const std::lock_guard registering(register_mutex_);
  const absl::Status room = CheckRoom(name, size);
  absl::StatusOr<std::unique_ptr<Region>> region = room.ok() ? open() : room;
  if (!region.ok()) return Annotate(region.status(), "region ", Quote(name));

  Entry entry{*std::move(region)};
  const auto returned = std::make_shared<std::promise<void>>();
  entry.returned = returned->get_future();
  entry.lent = {entry.owned.get(), [returned](const Region*) { returned->set_value(); }};
  const std::lock_guard lock(mutex_);
  bytes_ += entry.owned->size;
  entries_.emplace(name, std::move(entry));
  return absl::OkStatus();
}

absl::Status Regions::RegisterSystem(const std::string& name, const std::string& key,
                                     uint64_t offset, uint64_t size) {
  return Register(name, size, [&]() -> absl::StatusOr<std::unique_ptr<Region>> {
    if (offset > INT64_MAX) return Invalid("offset is ", offset, ", which is out of range");
    return OpenSystemRegion(key, static_cast<int64_t>(offset), static_cast<int64_t>(size),
                            backends_);
  });
}

absl::Status Regions::RegisterCuda(const std::string& name, const std::string& handle,
                                   int64_t device_id, uint64_t size) {
  return Register(name, size, [&] {
    return OpenCudaRegion(handle, device_id, static_cast<int64_t>(size), backends_);
  });
}

absl::StatusOr<Regions::Listing> Regions::List(Kind kind, const std::string& name) const {
  FENC_RETURN_IF_ERROR(CheckAllowed());
  Listing listing;
  const std::shared_lock lock(mutex_);
  for (const auto& [its_name, entry] : entries_) {
    if (entry.kind() == kind && (name.empty() || name == its_name)) listing[its_name] = entry.lent;
  }
  if (listing.empty() && !name.empty()) return NoSuchRegion(name);
  return listing;
}

absl::Status Regions::Unregister(Kind kind, const std::string& name) {
  FENC_RETURN_IF_ERROR(CheckAllowed());
  std::vector<Entry> removed;
  {
    const std::lock_guard lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto here = next++;
      if (here->second.kind() != kind || (!name.empty() && name != here->first)) continue;
      bytes_ -= here->second.owned->size;
      removed.push_back(std::move(entries_.extract(here).mapped()));
    }
  }
  for (Entry& entry : removed) {
    entry.lent.reset();
    entry.returned.wait();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Region>> Regions::Find(const std::string& name) const {
  FENC_RETURN_IF_ERROR(CheckAllowed());
  const std::shared_lock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) return NoSuchRegion(name);
  return found->second.lent;
}

}  // namespace fenc

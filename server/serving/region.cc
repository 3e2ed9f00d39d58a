#include "server/serving/region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <spdlog/spdlog.h>

#include "base/status.h"

namespace fenc {
namespace {

absl::Status CheckKey(const std::string& key) {
  const std::string_view name = absl::StripPrefix(key, "/");
  if (name.empty() || absl::StrContains(name, '/') || absl::StrContains(name, '\0'))
    return Invalid("its key must be one name, with no slash but a leading one");
  // The driver and the C library keep objects of their own in the same folder.
  if (absl::StartsWith(name, "cuda.") || absl::StartsWith(name, "sem."))
    return Invalid("keys that start with \"cuda.\" or \"sem.\" are reserved");
  return absl::OkStatus();
}

absl::Status Failure(const char* what) {
  return Invalid("its object cannot be ", what, ": ", std::generic_category().message(errno));
}

}  // namespace

absl::Status Region::CheckIntact() const {
  if (guard == nullptr || guard->IsIntact()) return absl::OkStatus();
  return Invalid(
      "its object has shrunk, or has run out of memory; unregister it and register it again");
}

Memory Region::CurrentMemory() const {
  return memory == Memory::kPinned && marker->WasTruncated() ? Memory::kPageable : memory;
}

absl::StatusOr<std::unique_ptr<Region>> OpenSystemRegion(const std::string& key, int64_t offset,
                                                         int64_t size, const Backends& backends) {
  FENC_RETURN_IF_ERROR(CheckKey(key));
  const int file = shm_open(key.c_str(), O_RDWR | O_NONBLOCK, 0);
  if (file < 0) return Failure("opened");
  const absl::Cleanup close_file = [file] { close(file); };
  struct stat facts{};
  if (fstat(file, &facts) != 0) return Failure("measured");
  if (offset > facts.st_size || size > facts.st_size - offset) {
    return Invalid(size, " bytes at offset ", offset, " do not fit in its object, which has ",
                   facts.st_size);
  }
  const int64_t lead = offset % sysconf(_SC_PAGESIZE);
  const int64_t mapped = lead + size;
  void* const base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset - lead);
  if (base == MAP_FAILED) return Failure("mapped");

  auto region = std::make_unique<Region>(Region{
      .key = key, .inode = facts.st_ino, .offset = offset, .size = size, .backend = backends.cpu});
  region->mapping = {static_cast<std::byte*>(base),
                     [mapped](std::byte* start) { munmap(start, mapped); }};
  region->data = region->mapping.get() + lead;
  FENC_ASSIGN_OR_RETURN(region->guard, BusErrorGuard::Watch(region->mapping.get(), mapped));
  if (backends.cuda == nullptr) return region;
  FENC_ASSIGN_OR_RETURN(region->marker, TruncationMarker::Place(file, offset + size - 1));
  if (const auto pin = backends.cuda->Pin(region->mapping.get(), mapped); pin.ok()) {
    region->pin = *pin;
    region->memory = Memory::kPinned;
  } else {
    spdlog::warn("a shared-memory region cannot be pinned, so the GPU will use copies of it: {}",
                 std::string(pin.status().message()));
  }
  return region;
}

absl::StatusOr<std::unique_ptr<Region>> OpenCudaRegion(const std::string& handle, int64_t device_id,
                                                       int64_t size, const Backends& backends) {
  if (backends.cuda == nullptr) return Unsupported("this server is not using a GPU");
  FENC_ASSIGN_OR_RETURN(const DeviceMemory memory, backends.cuda->Import(handle, device_id, size));
  return std::make_unique<Region>(Region{.device_id = device_id,
                                         .data = memory.get(),
                                         .size = size,
                                         .memory = Memory::kGpu,
                                         .backend = backends.cuda,
                                         .mapping = memory});
}

}  // namespace fenc

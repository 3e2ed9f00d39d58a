#include "server/serving/truncation_marker.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "base/status.h"

namespace fenc {

absl::StatusOr<std::unique_ptr<TruncationMarker>> TruncationMarker::Place(int file,
                                                                          int64_t offset) {
  const int64_t size = sysconf(_SC_PAGESIZE);
  void* const page =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, offset - offset % size);
  if (page == MAP_FAILED) return absl::ErrnoToStatus(errno, "its object cannot be mapped");
  std::unique_ptr<TruncationMarker> marker(new TruncationMarker());
  marker->page_ = {static_cast<std::byte*>(page),
                   [size](std::byte* start) { munmap(start, size); }};
  FENC_ASSIGN_OR_RETURN(marker->guard_, BusErrorGuard::Watch(marker->page_.get(), size));
  std::random_device entropy;
  marker->number_ = std::uniform_int_distribution<uint64_t>(1)(entropy);
  marker->mark_ = static_cast<volatile uint64_t*>(page);
  *marker->mark_ = marker->number_;
  if (!marker->guard_->IsIntact()) return Invalid("its object has shrunk");
  return marker;
}

}  // namespace fenc

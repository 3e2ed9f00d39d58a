#include "base/host_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/checked.h"

namespace fenc {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kAddressSpace = int64_t{1} << 47;

std::shared_ptr<void> AllocateSmall(int64_t size) {
  return {std::aligned_alloc(kCacheLine, RoundUp(std::max<int64_t>(size, 1), kCacheLine)),
          std::free};
}

// Random reads of a large table are bound by TLB misses on 4 KiB pages. A mapping of its own also
// goes back to the system when freed, which malloc does not promise.
std::shared_ptr<void> MapHugePages(int64_t size) {
  const size_t used = RoundUp(size, kHugePage);
  size_t mapped = used + kHugePage;
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) return nullptr;
  std::shared_ptr<void> mapping(base, [mapped](void* start) { munmap(start, mapped); });
  std::align(kHugePage, used, base, mapped);
  // A huge page is resident as a whole, so a last part gets one only if that wastes little.
  const size_t huge = std::cmp_less_equal(used - size, size / 8) ? used : used - kHugePage;
  madvise(base, huge, MADV_HUGEPAGE);
  if (huge < used) madvise(static_cast<char*>(base) + huge, kHugePage, MADV_NOHUGEPAGE);
  return {std::move(mapping), base};
}

}  // namespace

absl::StatusOr<HostBuffer> HostBuffer::Allocate(int64_t size) {
  std::shared_ptr<void> memory;
  if (size < kHugePage / 2) {
    memory = AllocateSmall(size);
  } else if (size < kAddressSpace) {
    memory = MapHugePages(size);
  }
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot allocate ", size, " bytes of host memory"));
  }
  return HostBuffer(std::move(memory), size);
}

}  // namespace fenc

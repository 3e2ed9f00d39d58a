#include "client/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <limits>
#include <random>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include "base/status.h"

namespace fenc::client {

absl::StatusOr<SystemMemory> SystemMemory::Create(size_t size) {
  if (size == 0 || std::cmp_greater(size, std::numeric_limits<off_t>::max())) {
    return Invalid("shared memory of ", size, " bytes: expected a size from 1 to 2^63 - 1");
  }
  const auto failure = [size](int error) {
    return absl::ErrnoToStatus(
        error, absl::StrFormat("cannot make %d bytes of shared memory in /dev/shm", size));
  };
  // Containers that share /dev/shm may have the same process id.
  const std::string name = absl::StrFormat("fenc_%d_%08x", getpid(), std::random_device()());
  const SystemRegion region{.name = name, .key = "/" + name, .size = size};

  const int file = shm_open(region.key.c_str(), O_CREAT | O_EXCL | O_RDWR, S_IRUSR | S_IWUSR);
  if (file < 0) return failure(errno);
  const absl::Cleanup close_file = [file] { close(file); };
  absl::Cleanup unlink = [&region] { shm_unlink(region.key.c_str()); };

  // With ftruncate alone, a full /dev/shm would show as SIGBUS on some later write.
  if (const int error = posix_fallocate(file, 0, static_cast<off_t>(size))) return failure(error);
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (data == MAP_FAILED) return failure(errno);
  std::move(unlink).Cancel();
  return SystemMemory(static_cast<char*>(data), region);
}

void SystemMemory::Release::operator()(char* data) const {
  munmap(data, region.size);
  shm_unlink(region.key.c_str());
}

}  // namespace fenc::client

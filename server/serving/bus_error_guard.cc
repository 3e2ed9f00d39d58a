#include "server/serving/bus_error_guard.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include <absl/strings/str_cat.h>

namespace fenc {
namespace {

// The handler can take no lock. A slot is free while it has no start.
struct Slot {
  std::atomic<std::byte*> start;
  std::atomic<int64_t> size;
  std::atomic<bool> faulted;
};

constinit std::array<Slot, BusErrorGuard::kMaxMappings> slots{};

void OnBusError(int signal, siginfo_t* facts, void* /*context*/) {
  const auto* address = static_cast<std::byte*>(facts->si_addr);
  for (Slot& slot : slots) {
    std::byte* const start = slot.start;
    const int64_t size = slot.size;
    // The slot may have changed hands between those two reads.
    if (start == nullptr || start != slot.start || address < start || address >= start + size)
      continue;
    slot.faulted = true;
    constexpr int kFlags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (mmap(start, size, PROT_READ | PROT_WRITE, kFlags, -1, 0) != MAP_FAILED) return;
  }
  // It is no client's doing, and ends the process as it would have.
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

}  // namespace

absl::StatusOr<std::unique_ptr<BusErrorGuard>> BusErrorGuard::Watch(std::byte* start,
                                                                    int64_t size) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  struct sigaction action{};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
  for (int i = 0; i < kMaxMappings; ++i) {
    if (slots[i].start != nullptr) continue;
    slots[i].size = size;
    slots[i].faulted = false;
    slots[i].start = start;
    return std::unique_ptr<BusErrorGuard>(new BusErrorGuard(i));
  }
  return absl::ResourceExhaustedError(absl::StrCat(kMaxMappings, " regions are mapped already"));
}

BusErrorGuard::~BusErrorGuard() { slots[slot_].start = nullptr; }

bool BusErrorGuard::IsIntact() const {
  const Slot& slot = slots[slot_];
  // A GPU goes on using the pages that were pinned, and never faults. This read does.
  [[maybe_unused]] const std::byte last =
      *static_cast<const volatile std::byte*>(slot.start.load() + slot.size - 1);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return !slot.faulted;
}

}  // namespace fenc

#include "server/models/packing.h"

#include <algorithm>
#include <functional>

#include "base/status.h"

namespace fenc {

// Those that give back the most after their peak go first. Swapping two neighbours into that order
// never raises the higher of their peaks, so it fits if any order does.
absl::Status Packing::Add(const Item& item) {
  FENC_RETURN_IF_ERROR(budget_.CheckRoom(Device::kCuda, item.held.cuda));
  const auto given_back = [](const Item& each) { return each.peak_bytes - each.held.cpu; };
  const auto added = items_.insert(
      std::ranges::upper_bound(items_, given_back(item), std::greater{}, given_back), item);
  int64_t held = 0;
  for (const Item& each : items_) {
    if (each.peak_bytes > budget_.bytes.cpu - held) {
      items_.erase(added);
      // It would not fit last of all either, and those figures are the easiest to follow.
      return budget_.CheckRoom(Device::kCpu, item.peak_bytes);
    }
    held += each.held.cpu;
  }
  for (const Device device : kDevices) budget_.held[device] += item.held[device];
  return absl::OkStatus();
}

}  // namespace fenc

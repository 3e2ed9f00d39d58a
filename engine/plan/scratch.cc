// Each tensor is given a block at its first use, and gives it back after its last. In the chain
// a -> b -> c -> d, for example, c takes a's block and d takes b's. Blocks get their offsets only
// at the end, so one that is too small for its next tensor can simply grow.

#include "engine/plan/scratch.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/checked.h"

namespace fenc {
namespace {

constexpr int kNone = -1;
constexpr size_t kForEver = SIZE_MAX;

template <typename Visit>
void ForEachInScratch(Action& action, const Visit& visit) {
  const auto offer = [&](Location& location) {
    if (location.space == Location::Space::kScratch) visit(location);
  };
  if (auto* copy = std::get_if<Copy>(&action)) {
    offer(copy->from);
    offer(copy->to);
    return;
  }
  if (auto* mapping = std::get_if<MapImages>(&action)) return offer(mapping->output);
  if (auto* call = std::get_if<CallRoutine>(&action)) {
    std::ranges::for_each(call->inputs, offer);
    std::ranges::for_each(call->outputs, offer);
    return;
  }
  auto& launch = std::get<Launch>(action);
  std::ranges::for_each(launch.inputs, offer);
  std::ranges::for_each(launch.outputs, offer);
  if (launch.coefficients) offer(*launch.coefficients);
  if (launch.workspace) offer(*launch.workspace);
}

// For each tensor, the last action that needs it.
std::vector<size_t> LastUses(size_t tensors, std::vector<Action>& actions) {
  std::vector<size_t> last(tensors);
  for (size_t i = 0; i < actions.size(); ++i) {
    ForEachInScratch(actions[i],
                     [&](Location& used) { last[used.at] = std::max(last[used.at], i); });
    const auto* launch = std::get_if<Launch>(&actions[i]);
    if (launch == nullptr || !launch->MayFail()) continue;
    // The executor runs a failed step again, after all the others, to find the element at fault.
    for (const Location& input : launch->inputs) {
      if (input.space == Location::Space::kScratch) last[input.at] = kForEver;
    }
  }
  return last;
}

// The blocks of one device.
class Blocks {
 public:
  // The smallest free block that is large enough, or else the largest, or else a new one.
  int Take(int64_t bytes) {
    if (free_.empty()) {
      sizes_.push_back(bytes);
      return static_cast<int>(sizes_.size()) - 1;
    }
    auto found = free_.lower_bound(bytes);
    if (found == free_.end()) --found;
    const int block = found->second;
    free_.erase(found);
    sizes_[block] = std::max(sizes_[block], bytes);
    return block;
  }

  void GiveBack(int block) { free_.emplace(sizes_[block], block); }

  // Places the blocks from `end` onwards, and moves `end` past them.
  std::vector<int64_t> Offsets(int64_t& end) const {
    std::vector<int64_t> offsets(sizes_.size());
    for (size_t i = 0; i < sizes_.size(); ++i)
      offsets[i] = std::exchange(end, end + RoundUp(sizes_[i], kScratchAlignment));
    return offsets;
  }

 private:
  std::vector<int64_t> sizes_;
  std::multimap<int64_t, int> free_;  // By size.
};

}  // namespace

void LayOutScratch(std::span<const int64_t> tensor_bytes, Binding& binding) {
  if (tensor_bytes.empty()) return;
  std::vector<size_t> last_use = LastUses(tensor_bytes.size(), binding.actions);
  std::vector<int> block_of(tensor_bytes.size(), kNone);
  PerDevice<Blocks> blocks;
  for (size_t i = 0; i < binding.actions.size(); ++i) {
    ForEachInScratch(binding.actions[i], [&](Location& used) {
      if (block_of[used.at] == kNone && tensor_bytes[used.at] > 0)
        block_of[used.at] = blocks[used.device].Take(tensor_bytes[used.at]);
    });
    ForEachInScratch(binding.actions[i], [&](Location& used) {
      if (last_use[used.at] != i || block_of[used.at] == kNone) return;
      blocks[used.device].GiveBack(block_of[used.at]);
      last_use[used.at] = kForEver;  // A step may name one tensor twice.
    });
  }
  PerDevice<std::vector<int64_t>> offsets;
  for (const Device device : kDevices)
    offsets[device] = blocks[device].Offsets(binding.scratch_bytes[device]);
  for (Action& action : binding.actions) {
    ForEachInScratch(action, [&](Location& used) {
      used.at = block_of[used.at] == kNone ? 0 : offsets[used.device][block_of[used.at]];
    });
  }
}

}  // namespace fenc

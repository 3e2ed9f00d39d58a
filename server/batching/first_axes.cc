#include "server/batching/first_axes.h"

namespace fenc {

FirstAxes::FirstAxes(const Plan& plan, const Signature& signature) {
  for (size_t i = plan.inputs.size(); i-- > 0;) {
    const PortHints& hints = plan.inputs[i].hints;
    (hints.offsets ? items_[*hints.offsets] : rows_) =
        signature.inputs[i][0] - (hints.has_last_offset == true ? 1 : 0);
  }
}

void FirstAxes::Add(const FirstAxes& other) {
  rows_ += other.rows_;
  for (const auto& [offsets, items] : other.items_) items_[offsets] += items;
}

int64_t FirstAxes::ItemsOf(int offsets) const {
  const auto found = items_.find(offsets);
  return found != items_.end() ? found->second : 0;
}

}  // namespace fenc

// One thread's part of a piece of work that several do together.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/checked.h"

namespace fenc {

struct Share {
  // Its begin and end among `total` things, which are dealt out `grain` at a time.
  std::pair<int64_t, int64_t> Of(int64_t total, int64_t grain = 1) const {
    if (count == 1) return {0, total};
    const int64_t grains = CeilDiv(total, grain);
    return {grains * index / count * grain, std::min(grains * (index + 1) / count * grain, total)};
  }

  int index = 0;
  int count = 1;
};

}  // namespace fenc

#include "kernels/core/text.h"

#include <utility>

#include <absl/hash/hash.h>

namespace fenc {

int64_t HashText(std::string_view bytes, uint64_t seed) {
  return static_cast<int64_t>(absl::Hash<std::pair<uint64_t, std::string_view>>()({seed, bytes}));
}

}  // namespace fenc

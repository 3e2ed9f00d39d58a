#include "kernels/core/text_key.h"

#include <utility>

#include <absl/hash/hash.h>
#include <absl/strings/string_view.h>

namespace fenc {

// Not as std::string_view: older Abseils give that to std::hash, whose collisions no seed undoes.
void HashTexts(std::span<const Text> texts, uint64_t seed, int64_t* hashes) {
  using Seeded = std::pair<uint64_t, absl::string_view>;
  for (const Text text : texts) {
    const std::string_view bytes = ViewOf(text);
    *hashes++ = static_cast<int64_t>(absl::Hash<Seeded>()({seed, {bytes.data(), bytes.size()}}));
  }
}

}  // namespace fenc

// Limits on a request's size that every codec applies.
#pragma once

namespace fenc {

// So that a request with exactly the limit in tensors has room for its names and shapes.
inline constexpr int kEnvelopeBytes = 1 << 20;

// For any call but an inference.
inline constexpr int kMaxSmallRequestBytes = 64 << 10;

}  // namespace fenc

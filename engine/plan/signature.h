// Everything about a call that its binding depends on, and so the key to the cache of bindings.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "base/device.h"
#include "base/tensor_type.h"

namespace fenc {

// One for all of a call's tensors; or one for each input, and then one for each wanted output.
using Memories = absl::InlinedVector<Memory, 8>;

struct Signature {
  bool operator==(const Signature& other) const;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Signature& signature) {
    return Hash::combine(std::move(hash), signature.Digest(), signature.outputs, signature.memory,
                         signature.parameters);
  }

  // A quick hash of the shapes. Hashing dozens of them properly would slow a one-row call.
  uint64_t Digest() const;

  std::vector<Shape> inputs;  // In the plan's order, and matching its types.
  std::vector<int> outputs;   // Positions in plan.outputs of those wanted.
  Memories memory = {Memory::kPageable};
  // The bytes of each input that decides a shape, such as a Reshape's sizes, in the plan's order.
  std::vector<std::string> parameters;
};

}  // namespace fenc

// Everything about a call that its binding depends on, and so the key to the cache of bindings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "base/device.h"
#include "base/tensor_type.h"

namespace fenc {

// One for all of a call's tensors; or one for each input, and then one for each wanted output.
using Memories = absl::InlinedVector<Memory, 8>;

// Of a picture that stands upright.
struct ImageSize {
  bool operator==(const ImageSize&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ImageSize& size) {
    return Hash::combine(std::move(hash), size.height, size.width);
  }

  int32_t height = 0;
  int32_t width = 0;
};

// What a binding needs to know of the files that one operation decodes.
struct ImageFacts {
  bool operator==(const ImageFacts&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ImageFacts& facts) {
    return Hash::combine(std::move(hash), facts.result, facts.sizes);
  }

  std::optional<Shape> result;   // For each of them. It is usually all that matters.
  std::vector<ImageSize> sizes;  // In its place, if they decide more than that.
};

struct Signature {
  bool operator==(const Signature& other) const;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Signature& signature) {
    return Hash::combine(std::move(hash), signature.Digest(), signature.outputs, signature.memory,
                         signature.parameters, signature.images);
  }

  // The shape of an input that has a default, and is not sent.
  static Shape LeftOut() { return {kFreeDim}; }

  // A quick hash of the shapes. Hashing dozens of them properly would slow a one-row call.
  uint64_t Digest() const;

  std::vector<Shape> inputs;  // In the plan's order, and matching its types.
  std::vector<int> outputs;   // Positions in plan.outputs of those wanted.
  Memories memory = {Memory::kPageable};
  // The bytes of each input that decides a shape, such as a Reshape's sizes, in the plan's order.
  std::vector<std::string> parameters;
  std::vector<ImageFacts> images;  // For each of plan.image_maps.
};

}  // namespace fenc

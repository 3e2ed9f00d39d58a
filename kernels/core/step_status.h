// How a step reports unknown keys and bad elements, from either device.
#pragma once

#include <cstdint>

#include "base/host_device.h"

namespace fenc {

// All zero bytes mean nothing to report.
struct StepStatus {
  bool failed() const { return failure != 0; }
  int64_t first_failing_element() const { return static_cast<int64_t>(~failure); }

  // Records a bad element, keeping the one at the lowest position. On the GPU no thread knows that
  // its element is the lowest, so `bad_value` is right only after the step has run a second time on
  // the same status.
  FENC_HOST_DEVICE void Fail(int64_t element, int64_t word) {
    const uint64_t mine = ~static_cast<uint64_t>(element);
#ifdef __CUDA_ARCH__
    if (atomicMax(reinterpret_cast<unsigned long long*>(&failure), mine) == mine) bad_value = word;
#else
    if (mine < failure) return;
    failure = mine;
    bad_value = word;
#endif
  }

  void Add(const StepStatus& other) {
    unknown_keys += other.unknown_keys;
    if (other.failed()) Fail(other.first_failing_element(), other.bad_value);
  }

  uint64_t unknown_keys = 0;
  uint64_t failure = 0;   // The element's position inverted, so that the maximum is the first.
  int64_t bad_value = 0;  // The element, as a word.
};

}  // namespace fenc

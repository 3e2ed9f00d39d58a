// What the GPU lookups are measured against, and the clock that measures them all.
#pragma once

#include <cstdint>
#include <functional>

#include "base/data_type.h"

namespace fenc::bench {

// All in GPU memory. Keys are INT64 or FP32.
struct BaselineJob {
  DataType key_type;
  const void* sorted_keys;
  const int64_t* values;
  const void* floor_array;  // 16 bytes for each key.
  int64_t keys;
  const void* queries;
  int64_t* results;
  int64_t count;
  void* stream;
};

// ONNX Runtime's method: a thread for each query, 64-bit positions, and a stop at the first hit.
void LaunchPlainSearch(const BaselineJob& job);
// The same search, tightened: 32-bit positions and one comparison a step.
void LaunchTightSearch(const BaselineJob& job);
// The floor: one random 16-byte read for each query. Its results mean nothing.
void LaunchRandomRead(const BaselineJob& job);

// The GPU time of what `enqueue` puts on the stream, between two CUDA events.
double SecondsOnGpu(void* stream, const std::function<void()>& enqueue);

}  // namespace fenc::bench

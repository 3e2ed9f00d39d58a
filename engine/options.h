// What a program may choose about an engine, a model and a call.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/device.h"

namespace fenc {

class TextDictionary;

struct CudaOptions {
  int device = 0;
  // Working memory for all calls together. By default 2 GiB, or a quarter of what is free if less.
  std::optional<int64_t> pool_bytes;
  int64_t pinned_bytes = 256 << 20;
  bool pin_on_first_use = false;  // Pinning is slow, and some programs never need it.
  bool use_jpeg_hardware = true;  // Without it, or where there is none, CUDA kernels decode.
  // A thread that waits long for the GPU sleeps, where by CUDA's default it spins. That is a
  // setting of the device for the whole process, other libraries included.
  bool sleeps_while_waiting = false;
  // What the program's users know `pool_bytes` as. An error tells them to raise it.
  const char* pool_bytes_name = "CudaOptions::pool_bytes";
};

struct EngineOptions {
  // By default the GPU is used if there is one, for the calls that it would answer sooner.
  std::optional<Device> device;
  std::optional<int> cores;  // That one call may use. By default, all that the container allows.
  CudaOptions cuda;
  // Asked now and then, on the calling thread, while ONNX Runtime runs what may be an endless Loop.
  // True ends the call.
  bool (*is_interrupted)() = nullptr;
};

struct TableOptions {
  enum class Duplicates { kFirst, kLast, kError };

  Duplicates duplicates = Duplicates::kFirst;  // Which value a key has if it is listed twice.
  bool unknown_fails = false;                  // Or else an unknown key gets the table's default.
  // Overrides unknown_fails for a feature, such as "city" or "X[3]". An input's name covers all of
  // its columns.
  std::map<std::string, bool> unknown_fails_for;
};

// On all the image files of one call, by their headers.
struct PixelLimit {
  int64_t pixels = INT64_MAX;
  const char* name = "CallOptions::pixel_limit";  // What the program's users know it as.
};

struct CallOptions {
  std::vector<std::string_view> outputs;  // Those wanted, in order. By default, all.
  Memory output_memory = Memory::kPageable;
  int64_t max_bytes = INT64_MAX;  // Of the outputs and intermediate tensors together.
  PixelLimit pixel_limit;
  // It ends the nodes that ONNX Runtime runs, whose time is not known beforehand.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  // If false, a call whose tensors are all on the GPU may return once it is queued on the stream.
  bool wait = true;

  // These are for a caller that runs many calls side by side, on data that it has just made.
  bool prefer_cpu = false;     // Wherever the model can use either device.
  bool on_one_thread = false;  // The CPU's steps are not shared among the engine's threads.
  std::span<const TextDictionary* const> dictionaries;  // Those that indexed text points into.
};

}  // namespace fenc

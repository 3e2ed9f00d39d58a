// Decodes image files into a GPU's memory, with its JPEG decoders and the host's cores at once.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "engine/codecs/image_file.h"
#include "engine/runtime/backend.h"

namespace fenc {

struct GpuPicture {
  const ImageFile* file = nullptr;
  bool gpu_may_decode = false;
  PixelBox wanted;
  // On the GPU, where nothing that is queued may use them. Each picture that the GPU may decode has
  // its PackedScanBytes at `scan`, and those lie in order.
  std::byte* pixels = nullptr;
  std::byte* scan = nullptr;
};

// Gives a status for each picture. With one core it all runs on the calling thread, and otherwise
// `meanwhile` runs beside the decoding.
std::vector<absl::Status> DecodeToGpu(std::span<const GpuPicture> pictures, PixelForm form,
                                      const Backends& backends, int cores,
                                      absl::FunctionRef<void()> meanwhile);

// Moves out of `batch`, which has positions in `pictures`, the files that this many cores can
// finish before a GPU's hardware has done the rest. A batch is always shared in the same way.
std::vector<size_t> TakeHostShare(std::vector<size_t>& batch, std::span<const GpuPicture> pictures,
                                  int cores);

}  // namespace fenc

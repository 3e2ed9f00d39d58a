// Checks JPEG files' compressed data on a GPU, as kernels/core/jpeg_scan.h describes.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/core/jpeg_scan.h"

namespace fenc::cuda {

struct alignas(16) ScanCheck {
  const JpegScan* scan = nullptr;  // Null is passed over.
  bool is_whole = false;           // The result. False too if its pieces do not fall into step.
};

// The list and the scans are on the GPU.
cudaError_t CheckScans(ScanCheck* list, int count, cudaStream_t stream);

}  // namespace fenc::cuda

// A CUDA stream with its own pinned buffers.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "engine/runtime/backend.h"
#include "kernels/cuda/kernels.h"

namespace fenc {

absl::Status FromCuda(cudaError_t error);

absl::StatusOr<std::unique_ptr<Stream>> MakeCudaStream(int device, const cuda::GpuLimits& limits);

}  // namespace fenc

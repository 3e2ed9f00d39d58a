// A CUDA stream with its own pinned buffers.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "engine/runtime/backend.h"
#include "engine/runtime/busy_clock.h"
#include "kernels/cuda/kernels.h"

namespace fenc {

absl::Status FromCuda(cudaError_t error);

// The clock must outlive the stream.
absl::StatusOr<std::unique_ptr<Stream>> MakeCudaStream(const CudaOptions& options,
                                                       const cuda::GpuLimits& limits,
                                                       BusyClock& busy);

}  // namespace fenc

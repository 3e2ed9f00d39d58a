// Waits for the GPU: short work by polling, and longer work as CUDA has been told to.
//
// With CudaOptions::sleeps_while_waiting, CUDA puts a waiting thread to sleep. Waking it takes
// longer than a small call's whole work, so such work is not slept for.
#pragma once

#include <cuda_runtime_api.h>

namespace fenc {

cudaError_t WaitForStream(cudaStream_t stream);
cudaError_t WaitForEvent(cudaEvent_t event);

}  // namespace fenc

// Stands in for cudnn.cc in a build without cuDNN's headers.

#include "kernels/cuda/cudnn.h"

namespace fenc::cuda {

bool CudnnIsAvailable() { return false; }

struct Cudnn::State {};

Cudnn::Cudnn() = default;
Cudnn::~Cudnn() = default;

absl::Status Cudnn::Convolve(const ConvolveStep& /*step*/, const StepArgs& /*args*/,
                             cudaStream_t /*stream*/) {
  return absl::UnimplementedError("this build has no cuDNN");
}

}  // namespace fenc::cuda

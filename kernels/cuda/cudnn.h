// Wide convolutions through cuDNN, which is optional and loaded when a model first wants it.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include <absl/status/status.h>

#include "kernels/core/step.h"

namespace fenc::cuda {

// Whether this build knows cuDNN, and the library loads.
bool CudnnIsAvailable();

// For one thread at a time. The first run of each shape chooses an algorithm, and may allocate or
// wait.
class Cudnn {
 public:
  Cudnn();
  ~Cudnn();

  // The step is FP16 or FP32, has one or two axes, and has equal padding at both ends of each.
  absl::Status Convolve(const ConvolveStep& step, const StepArgs& args, cudaStream_t stream);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fenc::cuda

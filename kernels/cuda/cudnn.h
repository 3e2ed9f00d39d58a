// Wide convolutions through cuDNN, which is optional and loaded when a model first wants it.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include <absl/status/status.h>

#include "kernels/core/step.h"

namespace fenc::cuda {

// Whether this build knows cuDNN, and the library loads.
bool CudnnIsAvailable();

// For one stream. The first run of each shape chooses an algorithm, and may allocate or wait.
class Cudnn {
 public:
  explicit Cudnn(cudaStream_t stream);
  ~Cudnn();

  // The step is FP16 or FP32, has one or two axes, and has equal padding at both ends of each.
  absl::Status Convolve(const ConvolveStep& step, const StepArgs& args);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fenc::cuda

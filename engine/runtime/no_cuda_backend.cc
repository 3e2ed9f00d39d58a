#include "engine/runtime/backend.h"

namespace fenc {

bool HasCudnn() { return false; }

absl::StatusOr<std::shared_ptr<Backend>> MakeCudaBackend(const CudaOptions& /*options*/) {
  return absl::FailedPreconditionError(
      "this build has no CUDA support; build without -DFENC_CUDA=OFF");
}

}  // namespace fenc

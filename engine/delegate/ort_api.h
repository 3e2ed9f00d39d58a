// ONNX Runtime's C API, with its errors as statuses, and the one environment of the process.
#pragma once

#include <memory>

#include <absl/status/statusor.h>
#include <onnxruntime/core/session/onnxruntime_c_api.h>

#include "engine/ops/routine.h"

namespace fenc::ort {

const OrtApi& Api();

// It releases the status. Whatever went wrong is the model's or the request's fault.
absl::Status Check(OrtStatus* status);

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

struct Environment {
  OrtEnv* env = nullptr;
  const OrtMemoryInfo* memory = nullptr;
  OrtAllocator* allocator = nullptr;
  OrtSessionOptions* options = nullptr;  // For every session: it runs on its caller's thread.
};

// The first call makes it.
const absl::StatusOr<Environment>& TheEnvironment();

// While one lives, what ONNX Runtime allocates on this thread is taken from the allowance.
class Metered {
 public:
  explicit Metered(Allowance& allowance);
  Metered(const Metered&) = delete;
  Metered& operator=(const Metered&) = delete;
  ~Metered();

  // Why an allocation was refused. ONNX Runtime would report only that one failed.
  const absl::Status& refusal() const { return refusal_; }

  static void* Allocate(OrtAllocator* self, size_t bytes);
  static void Free(OrtAllocator* self, void* data);

 private:
  Allowance& allowance_;
  absl::Status refusal_;
};

// The domain of the operators in guards.h.
absl::StatusOr<OrtCustomOpDomain*> MakeOwnDomain();

}  // namespace fenc::ort

// The status of one call of the API.
#define FENC_ORT(function, ...) ::fenc::ort::Check(::fenc::ort::Api().function(__VA_ARGS__))

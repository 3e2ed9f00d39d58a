#include "engine/delegate/ort_api.h"

#include <algorithm>
#include <cstdlib>
#include <new>

#include "base/checked.h"
#include "base/quote.h"
#include "base/status.h"

namespace fenc::ort {
namespace {

// In front of each allocation, for its size. It keeps the alignment that ONNX Runtime expects.
constexpr size_t kHeaderBytes = 64;
// About what it allocates elsewhere to keep a tensor. A Loop may keep millions of small ones.
constexpr int64_t kBytesBeside = 768;

thread_local Metered* metered = nullptr;

absl::StatusOr<OrtSessionOptions*> MakeOptions() {
  OrtSessionOptions* options = nullptr;
  FENC_RETURN_IF_ERROR(FENC_ORT(CreateSessionOptions, &options));
  FENC_RETURN_IF_ERROR(FENC_ORT(SetIntraOpNumThreads, options, 1));
  FENC_RETURN_IF_ERROR(FENC_ORT(DisableCpuMemArena, options));
  FENC_RETURN_IF_ERROR(FENC_ORT(DisableMemPattern, options));
  FENC_RETURN_IF_ERROR(FENC_ORT(AddSessionConfigEntry, options, "session.use_env_allocators", "1"));
  // fenc has folded constants within its own limits, and this folding has none.
  FENC_RETURN_IF_ERROR(FENC_ORT(AddSessionConfigEntry, options,
                                "optimization.disable_specified_optimizers", "ConstantFolding"));
  FENC_ASSIGN_OR_RETURN(OrtCustomOpDomain* const domain, MakeOwnDomain());
  FENC_RETURN_IF_ERROR(FENC_ORT(AddCustomOpDomain, options, domain));
  return options;
}

absl::StatusOr<Environment> MakeEnvironment() {
  constexpr int kVersionOfThreeFunctions = 17;
  static OrtAllocator allocator{
      kVersionOfThreeFunctions, Metered::Allocate, Metered::Free,
      [](const OrtAllocator*) -> const OrtMemoryInfo* {
        static const OrtMemoryInfo* const info = [] {
          OrtMemoryInfo* made = nullptr;
          FENC_ORT(CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault, &made).IgnoreError();
          return made;
        }();
        return info;
      }};
  Environment made{.memory = allocator.Info(&allocator), .allocator = &allocator};
  // Its errors come back as statuses too.
  FENC_RETURN_IF_ERROR(FENC_ORT(CreateEnv, ORT_LOGGING_LEVEL_FATAL, "fenc", &made.env));
  FENC_RETURN_IF_ERROR(FENC_ORT(DisableTelemetryEvents, made.env));
  FENC_RETURN_IF_ERROR(FENC_ORT(RegisterAllocator, made.env, &allocator));
  FENC_ASSIGN_OR_RETURN(made.options, MakeOptions());
  return made;
}

}  // namespace

const OrtApi& Api() {
  static const OrtApi* const api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  return *api;
}

absl::Status Check(OrtStatus* status) {
  constexpr size_t kMaxMessageBytes = 1000;
  if (status == nullptr) return absl::OkStatus();
  const Owned<OrtStatus> owned(status, Api().ReleaseStatus);
  return Invalid(
      Printable(std::string_view(Api().GetErrorMessage(status)).substr(0, kMaxMessageBytes)));
}

const absl::StatusOr<Environment>& TheEnvironment() {
  // Never destroyed, as a model may outlive any static object.
  static const auto& environment = *new absl::StatusOr<Environment>(MakeEnvironment());
  return environment;
}

Metered::Metered(Allowance& allowance) : allowance_(allowance) { metered = this; }

Metered::~Metered() { metered = nullptr; }

// ONNX Runtime's own allocators throw when they fail, and it turns that into a run's status.
void* Metered::Allocate(OrtAllocator* /*self*/, size_t bytes) {
  const auto size = static_cast<int64_t>(std::min<size_t>(bytes, INT64_MAX / 2));
  const int64_t total = RoundUp(size, kHeaderBytes) + int64_t{kHeaderBytes};
  if (metered != nullptr) {
    if (metered->refusal_.ok()) metered->refusal_ = metered->allowance_.Take(total + kBytesBeside);
    if (!metered->refusal_.ok()) throw std::bad_alloc();
  }
  auto* header = static_cast<int64_t*>(std::aligned_alloc(kHeaderBytes, total));
  if (header == nullptr) throw std::bad_alloc();
  *header = total;
  return reinterpret_cast<std::byte*>(header) + kHeaderBytes;
}

void Metered::Free(OrtAllocator* /*self*/, void* data) {
  if (data == nullptr) return;
  auto* header = reinterpret_cast<int64_t*>(static_cast<std::byte*>(data) - kHeaderBytes);
  if (metered != nullptr) metered->allowance_.GiveBack(*header + kBytesBeside);
  std::free(header);
}

}  // namespace fenc::ort

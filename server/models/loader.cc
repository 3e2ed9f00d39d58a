#include "server/models/loader.h"

#include <sys/resource.h>

#include <new>
#include <thread>

#include "base/status.h"

namespace fenc {

absl::StatusOr<std::shared_ptr<ServedModel>> Loader::Load(const ModelSource& source,
                                                          Attempt& attempt) const {
  absl::StatusOr<std::shared_ptr<ServedModel>> model;
  // A thread cannot take its priority back, so each load has its own. Those that it starts inherit
  // it.
  std::jthread([&] {
    constexpr int kNiceness = 15;
    setpriority(PRIO_PROCESS, 0, kNiceness);  // On Linux, this is the calling thread alone.
    try {
      model = LoadModel(source, defaults_, engine_, attempt);
    } catch (const std::bad_alloc&) {
      model = absl::ResourceExhaustedError("there is not enough host memory to load it");
    }
  }).join();
  const Caution& caution = attempt.caution;
  // A failure at start-up may end the server, which a copy that is still growing should not.
  if (caution.starting && absl::IsInvalidArgument(model.status()))
    FENC_RETURN_IF_ERROR(AwaitSettling(attempt.files, caution.waits.settle));
  if (!model.ok()) return model;
  // A file that is overwritten in place, or the first of two that belong together, parses well.
  const bool waits = !caution.starting || HasUncheckedData(attempt.files);
  FENC_RETURN_IF_ERROR(
      AwaitSettling(attempt.files, waits ? caution.waits.settle : std::chrono::nanoseconds{}));
  return model;
}

}  // namespace fenc

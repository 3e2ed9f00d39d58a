// `fenc infer` on a folder of photographs: a few at a time, into one array for each output.
#pragma once

#include <cstdint>
#include <vector>

#include <absl/status/status.h>

#include "client/cli/file_binding.h"
#include "client/rows/pinned_model.h"

namespace fenc::client {

// It prints the files' paths, in the order of the arrays' rows. `batch_files` may be 0.
absl::Status InferPhotos(const PinnedModel& model, const FileBinding& folder,
                         const std::vector<FileBinding>& outputs, int64_t batch_files);

}  // namespace fenc::client

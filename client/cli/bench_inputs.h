// Finds the data for `fenc bench`: in a CSV file, in .npy files, or at random.
#pragma once

#include <absl/status/statusor.h>

#include "client/bench/dataset.h"
#include "client/cli/bench_command.h"
#include "client/model.h"

namespace fenc::client {

absl::StatusOr<Dataset> BenchInputs(ModelDescription model, const BenchArguments& arguments);

}  // namespace fenc::client

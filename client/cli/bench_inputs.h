// Finds the data for `fenc bench`: in a CSV file, in .npy files, or at random.

#ifndef FENC_CLIENT_CLI_BENCH_INPUTS_H_
#define FENC_CLIENT_CLI_BENCH_INPUTS_H_

#include "absl/status/statusor.h"
#include "client/bench/dataset.h"
#include "client/cli/bench_command.h"
#include "client/model.h"

namespace fenc::client {

absl::StatusOr<Dataset> BenchInputs(ModelDescription model, const BenchArguments& arguments);

}  // namespace fenc::client

#endif  // FENC_CLIENT_CLI_BENCH_INPUTS_H_

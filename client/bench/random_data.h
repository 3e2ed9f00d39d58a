// Inputs for a benchmark that was given none.

#ifndef FENC_CLIENT_BENCH_RANDOM_DATA_H_
#define FENC_CLIENT_BENCH_RANDOM_DATA_H_

#include <random>

#include "absl/status/statusor.h"
#include "client/model.h"
#include "client/tensor.h"

namespace fenc::client {

// Integers of any value, floats from 0 to 1, or short words. Every dimension must be known.
absl::StatusOr<Tensor> RandomTensor(const TensorSpec& spec, std::mt19937_64& random);

}  // namespace fenc::client

#endif  // FENC_CLIENT_BENCH_RANDOM_DATA_H_

// Inputs for a benchmark that was given none.
#pragma once

#include <random>

#include <absl/status/statusor.h>

#include "base/tensor.h"
#include "client/model.h"

namespace fenc::client {

// Integers of any value, floats from 0 to 1, or short words. Every dimension must be known.
absl::StatusOr<Tensor> RandomTensor(const TensorSpec& spec, std::mt19937_64& random);

}  // namespace fenc::client

// Runs a new program once, so that its first client does not pay for being first.
#pragma once

#include <absl/status/status.h>

#include "engine/runtime/executor.h"

namespace fenc {

// The request is made up, so a model may well refuse it. Only a fault of the device is an error.
absl::Status WarmUp(const Program& program, Executor& executor);

}  // namespace fenc

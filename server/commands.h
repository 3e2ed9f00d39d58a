// The two things that fenc-server does.
#pragma once

#include <absl/status/statusor.h>

#include "engine/engine.h"
#include "engine/runtime/runtime.h"
#include "server/options.h"

namespace fenc {

// Opens the devices that --device asks for, and logs the choice. Call it before any thread starts.
absl::StatusOr<Engine> StartEngine(const Options& options);

// What the flags allow models, or else most of what there is.
PerDevice<int64_t> BudgetOf(const Options& options, const Backends& backends);

// Prints every model's plan. Fails if any model does.
absl::Status Check(const Options& options);

// Serves until SIGTERM or SIGINT.
absl::Status Serve(const Options& options);

}  // namespace fenc
